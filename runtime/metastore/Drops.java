package lakehouse.metastore;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.MissingNode;
import java.io.IOException;
import java.io.InputStream;
import java.util.regex.Pattern;
import java.util.zip.GZIPInputStream;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hive.metastore.IHMSHandler;
import org.apache.hadoop.hive.metastore.api.Database;
import org.apache.hadoop.hive.metastore.api.MetaException;
import org.apache.hadoop.hive.metastore.api.Table;
import org.apache.thrift.TException;

/** Keeps a drop from deleting files that were there before the table. */
final class Drops {
  private static final String STAND_IN = "/.shared-folder";

  private Drops() {}

  /** Trino and Spark name such a folder after the table and a random id. */
  static boolean hasFolderOfItsOwn(Table table) {
    String name = Pattern.quote(table.getTableName());
    return Tables.location(table).matches("(?i).*/" + name + "-[0-9a-f]{32}");
  }

  /**
   * Trino drops an Iceberg table by deleting the files that its metadata names, and then all of the
   * folder that the metastore names. Nothing else reads that name, so it is given an empty folder
   * wherever the real one may hold other files.
   */
  static void hideSharedFolder(Table table) {
    revealFolder(table);
    if (Tables.isIceberg(table) && !Tables.location(table).isEmpty() && !hasFolderOfItsOwn(table)) {
      table.getSd().setLocation(Tables.location(table) + STAND_IN);
    }
  }

  /** For a table that a client has read and sends back. */
  static void revealFolder(Table table) {
    String location = Tables.location(table);
    if (location.endsWith(STAND_IN)) {
      table.getSd().setLocation(location.substring(0, location.length() - STAND_IN.length()));
    }
  }

  static void requireNoAdoptedFiles(IHMSHandler metastore, Table table) throws MetaException {
    JsonNode properties = properties(metastore, table);
    if (properties.has(Tables.NAME_MAPPING) && properties.path("gc.enabled").asBoolean(true)) {
      throw new MetaException(
          """
          %s took in files that were there before it, and this drop could delete them. \
          Spark's DROP TABLE keeps them, and so does any drop once the table's property \
          gc.enabled is false\
          """
              .formatted(Tables.name(table)));
    }
  }

  /** From Iceberg's own file, since Trino copies none of them to the metastore. */
  private static JsonNode properties(IHMSHandler metastore, Table table) throws MetaException {
    String address = Tables.parameter(table, Tables.METADATA);
    if (!Tables.isIceberg(table) || address.isEmpty()) {
      return MissingNode.getInstance();
    }
    Path file = new Path(address);
    try (InputStream bytes = metastore.getWh().getFs(file).open(file)) {
      InputStream json = address.contains(".gz.") ? new GZIPInputStream(bytes) : bytes;
      return new ObjectMapper().readTree(json).path("properties");
    } catch (IOException unreadable) {
      // A broken table must be droppable, and Trino cannot follow this file to any others either.
      return MissingNode.getInstance();
    }
  }

  /** Whether the metastore may delete the table's folder, and those of its partitions. */
  static boolean holdsOnlyItsOwnFiles(IHMSHandler metastore, Table table) throws TException {
    String location = Tables.location(table);
    if (location.isEmpty()
        || !isWithin(location, Locations.schemaOf(metastore, table).getLocationUri())) {
      return false;
    }
    return table.getPartitionKeysSize() == 0
        || metastore.get_partitions(table.getDbName(), table.getTableName(), (short) -1).stream()
            .allMatch(partition -> isWithin(partition.getSd().getLocation(), location));
  }

  static boolean isInWarehouse(IHMSHandler metastore, Database schema) throws MetaException {
    return isWithin(schema.getLocationUri(), metastore.getWh().getWhRoot().toString());
  }

  static boolean isWithin(String location, String folder) {
    Path parent = new Path(location).getParent();
    return parent != null
        && !location.startsWith("file:")
        && Tables.folder(parent.toString()).startsWith(Tables.folder(folder));
  }
}
