package lakehouse.metastore;

import java.io.IOException;
import java.time.Duration;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hive.metastore.IHMSHandler;
import org.apache.hadoop.hive.metastore.api.InvalidObjectException;
import org.apache.hadoop.hive.metastore.api.MetaException;
import org.apache.hadoop.hive.metastore.api.Table;
import org.apache.thrift.TException;

/**
 * When a table is refused as invalid, Iceberg's client deletes its metadata file, even one that it
 * was only asked to register. After any other error it keeps the file.
 */
public final class Registrations {
  /** Begins the message of such an error. */
  public static final String REFUSED = "the table was not registered: ";

  private static final Duration JUST_WRITTEN = Duration.ofMinutes(1);

  private Registrations() {}

  static TException harmless(IHMSHandler metastore, Table table, InvalidObjectException refusal)
      throws MetaException {
    return Tables.isIceberg(table) && !hasNewMetadata(metastore, table)
        ? new MetaException(REFUSED + refusal.getMessage())
        : refusal;
  }

  /** Whether the client wrote the file for this very table. The call itself does not say. */
  private static boolean hasNewMetadata(IHMSHandler metastore, Table table) throws MetaException {
    String file = Tables.parameter(table, Tables.METADATA);
    if (!file.contains("/00000-")
        || Locations.tablesAt(metastore, table).stream()
            .anyMatch(other -> Tables.parameter(other, Tables.METADATA).equals(file))) {
      return false;
    }
    try {
      Path path = new Path(file);
      long written = metastore.getWh().getFs(path).getFileStatus(path).getModificationTime();
      return System.currentTimeMillis() - written < JUST_WRITTEN.toMillis();
    } catch (IOException unknown) {
      return false;
    }
  }
}
