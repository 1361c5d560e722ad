package lakehouse.metastore;

import static java.util.concurrent.TimeUnit.SECONDS;
import static org.apache.hadoop.hive.metastore.api.hive_metastoreConstants.EXPECTED_PARAMETER_KEY;
import static org.apache.hadoop.hive.metastore.api.hive_metastoreConstants.EXPECTED_PARAMETER_VALUE;

import java.util.Locale;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.ScheduledExecutorService;
import org.apache.hadoop.hive.metastore.HiveAlterHandler;
import org.apache.hadoop.hive.metastore.IHMSHandler;
import org.apache.hadoop.hive.metastore.RawStore;
import org.apache.hadoop.hive.metastore.Warehouse;
import org.apache.hadoop.hive.metastore.api.EnvironmentContext;
import org.apache.hadoop.hive.metastore.api.HeartbeatRequest;
import org.apache.hadoop.hive.metastore.api.InvalidOperationException;
import org.apache.hadoop.hive.metastore.api.LockState;
import org.apache.hadoop.hive.metastore.api.MetaException;
import org.apache.hadoop.hive.metastore.api.ShowLocksRequest;
import org.apache.hadoop.hive.metastore.api.ShowLocksResponseElement;
import org.apache.hadoop.hive.metastore.api.Table;
import org.apache.hadoop.hive.metastore.txn.TxnStore;
import org.apache.thrift.TException;
import org.slf4j.LoggerFactory;

/** Makes it safe for a table's lock to run out quickly. Every change of a table comes this way. */
public final class Commits extends HiveAlterHandler {
  private static final long HEARTBEAT_SECONDS = 5;
  private static final ScheduledExecutorService HEARTBEATS =
      Executors.newSingleThreadScheduledExecutor();

  @Override
  public void alterTable(
      RawStore store,
      Warehouse warehouse,
      String catalog,
      String schema,
      String name,
      Table table,
      EnvironmentContext context,
      IHMSHandler metastore,
      String writeIds)
      throws InvalidOperationException, MetaException {
    Drops.revealFolder(table);
    Table old = store.getTable(catalog, schema, name);
    if (old != null) {
      requireLatestBase(old, table, context);
      if (hasMoved(old, table)) {
        Locations.beforeMove(metastore, old, table);
      }
    }
    // Trino and PyIceberg send no heartbeats, and a commit may wait long, as behind a snapshot.
    TxnStore locks = metastore.getTxnHandler();
    Future<?> heartbeats =
        HEARTBEATS.scheduleAtFixedRate(
            () -> renewLocks(locks, schema, name), HEARTBEAT_SECONDS, HEARTBEAT_SECONDS, SECONDS);
    try {
      super.alterTable(
          store, warehouse, catalog, schema, name, table, context, metastore, writeIds);
    } finally {
      heartbeats.cancel(false);
    }
  }

  private static boolean hasMoved(Table old, Table table) {
    String from = Tables.location(old);
    String to = Tables.location(table);
    return !from.isEmpty() && !to.isEmpty() && !Tables.folder(from).equals(Tables.folder(to));
  }

  /**
   * Asks for the compare-and-set that not every client does. A writer that has lost its lock then
   * cannot undo a commit that was made meanwhile.
   */
  private static void requireLatestBase(Table old, Table table, EnvironmentContext context) {
    String next = Tables.parameter(table, Tables.METADATA);
    boolean isCommit = !next.equals(Tables.parameter(old, Tables.METADATA));
    String base = isCommit ? Tables.parameter(table, "previous_metadata_location") : next;
    boolean isAsked =
        context.isSetProperties() && context.getProperties().containsKey(EXPECTED_PARAMETER_KEY);
    if (Tables.isIceberg(old) && !isAsked) {
      context.putToProperties(EXPECTED_PARAMETER_KEY, Tables.METADATA);
      context.putToProperties(EXPECTED_PARAMETER_VALUE, base);
    }
  }

  private static void renewLocks(TxnStore locks, String schema, String name) {
    ShowLocksRequest ofTable = new ShowLocksRequest();
    ofTable.setDbname(schema.toLowerCase(Locale.ROOT));
    ofTable.setTablename(name.toLowerCase(Locale.ROOT));
    try {
      for (ShowLocksResponseElement lock : locks.showLocks(ofTable).getLocks()) {
        if (lock.getState() == LockState.ACQUIRED && lock.getTxnid() == 0) {
          HeartbeatRequest heartbeat = new HeartbeatRequest();
          heartbeat.setLockid(lock.getLockid());
          locks.heartbeat(heartbeat);
        }
      }
    } catch (TException | RuntimeException error) {
      LoggerFactory.getLogger(Commits.class).warn("Cannot renew the lock on {}", name, error);
    }
  }
}
