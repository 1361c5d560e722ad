package lakehouse.metastore;

import java.lang.reflect.Method;
import java.util.List;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hive.metastore.IHMSHandler;
import org.apache.hadoop.hive.metastore.RetryingHMSHandler;
import org.apache.hadoop.hive.metastore.api.CreateTableRequest;
import org.apache.hadoop.hive.metastore.api.Database;
import org.apache.hadoop.hive.metastore.api.DropDatabaseRequest;
import org.apache.hadoop.hive.metastore.api.GetTableResult;
import org.apache.hadoop.hive.metastore.api.InvalidObjectException;
import org.apache.hadoop.hive.metastore.api.MetaException;
import org.apache.hadoop.hive.metastore.api.PartitionsStatsResult;
import org.apache.hadoop.hive.metastore.api.Table;
import org.apache.hadoop.hive.metastore.api.TableStatsResult;
import org.apache.thrift.TException;

/** Sees every call to the metastore, so that its rules hold whichever client makes the call. */
public final class Guard extends RetryingHMSHandler {
  public Guard(Configuration conf, IHMSHandler handler, boolean local) throws MetaException {
    super(conf, handler, local);
  }

  @Override
  public Object invoke(Object proxy, Method method, Object[] arguments) throws Throwable {
    if (!(proxy instanceof IHMSHandler metastore)) {
      return super.invoke(proxy, method, arguments);
    }
    Table created = tableToCreate(method.getName(), arguments);
    try {
      if (created != null) {
        Locations.beforeCreate(metastore, created);
      }
      before(metastore, method.getName(), arguments);
      Object result = super.invoke(proxy, method, arguments);
      after(result);
      return result;
    } catch (InvalidObjectException refusal) {
      throw created == null ? refusal : Registrations.harmless(metastore, created, refusal);
    }
  }

  /** Null for any other call. */
  private static Table tableToCreate(String call, Object[] arguments) {
    return switch (call) {
      case "create_table",
          "create_table_with_environment_context",
          "create_table_with_constraints" ->
          (Table) arguments[0];
      case "create_table_req" -> ((CreateTableRequest) arguments[0]).getTable();
      default -> null;
    };
  }

  private static void before(IHMSHandler metastore, String call, Object[] arguments)
      throws TException {
    switch (call) {
      case "drop_table", "drop_table_with_environment_context" -> {
        Table table = metastore.get_table((String) arguments[0], (String) arguments[1]);
        // Trino makes the first of these calls, and Spark the second.
        if (call.equals("drop_table")) {
          Drops.requireNoAdoptedFiles(metastore, table);
        }
        arguments[2] = (boolean) arguments[2] && Drops.holdsOnlyItsOwnFiles(metastore, table);
        Locations.rememberDropped(table);
      }
      case "drop_partition", "drop_partition_with_environment_context" -> {
        String schema = (String) arguments[0];
        String name = (String) arguments[1];
        List<String> values = ((List<?>) arguments[2]).stream().map(String.class::cast).toList();
        String folder = metastore.get_partition(schema, name, values).getSd().getLocation();
        String above = Tables.location(metastore.get_table(schema, name));
        arguments[3] = (boolean) arguments[3] && Drops.isWithin(folder, above);
      }
      // Hive would refuse a local folder too, but without saying why.
      case "create_database" -> Locations.requireReachable(metastore, (Database) arguments[0]);
      case "drop_database" -> {
        Database schema = metastore.get_database((String) arguments[0]);
        arguments[1] = (boolean) arguments[1] && Drops.isInWarehouse(metastore, schema);
      }
      case "drop_database_req" -> {
        DropDatabaseRequest request = (DropDatabaseRequest) arguments[0];
        Database schema = metastore.get_database_core(request.getCatalogName(), request.getName());
        request.setDeleteData(request.isDeleteData() && Drops.isInWarehouse(metastore, schema));
      }
      // One opens any JDBC address, and Derby's would create a database in any folder.
      case "create_dataconnector" -> throw new MetaException("data connectors are turned off");
      default -> {}
    }
  }

  private static void after(Object result) {
    if (result instanceof Table table) {
      Drops.hideSharedFolder(table);
    } else if (result instanceof GetTableResult found) {
      Drops.hideSharedFolder(found.getTable());
    } else if (result instanceof TableStatsResult statistics) {
      Statistics.spellForTrino(statistics.getTableStats());
    } else if (result instanceof PartitionsStatsResult statistics) {
      statistics.getPartStats().values().forEach(Statistics::spellForTrino);
    }
  }
}
