package lakehouse.metastore;

import java.io.FileNotFoundException;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Predicate;
import org.apache.hadoop.fs.LocatedFileStatus;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.RemoteIterator;
import org.apache.hadoop.hive.metastore.IHMSHandler;
import org.apache.hadoop.hive.metastore.TableType;
import org.apache.hadoop.hive.metastore.api.Database;
import org.apache.hadoop.hive.metastore.api.InvalidObjectException;
import org.apache.hadoop.hive.metastore.api.InvalidOperationException;
import org.apache.hadoop.hive.metastore.api.MetaException;
import org.apache.hadoop.hive.metastore.api.Table;
import org.apache.thrift.TException;

/** Keeps a table from being put on top of files that it would neither read nor own. */
final class Locations {
  private static final String OVER_FILES =
      """
      %1$s would be an Iceberg table that does not read the files in %2$s, such as %3$s. \
      To copy them in Spark: CREATE TABLE %1$s AS SELECT * FROM parquet.`%2$s`. \
      To read them in place in Trino: CREATE TABLE hive.%1$s (COLUMNS) \
      WITH (format = 'PARQUET', external_location = '%2$s')\
      """;
  private static final String OVER_A_TABLE =
      """
      %1$s would be an empty table on top of the Iceberg table in %2$s. To read that one in Spark: \
      CALL system.register_table('%1$s', '%3$s'). For a new table, leave the location out\
      """;

  private static final String TAKEN =
      """
      %2$s is the folder of the table %3$s. To copy that: CREATE TABLE %1$s AS SELECT * FROM %3$s\
      """;

  /** A script that drops a table and creates it again means to start empty in the same place. */
  private static final Set<String> DROPPED = ConcurrentHashMap.newKeySet();

  private Locations() {}

  static void rememberDropped(Table table) {
    Drops.revealFolder(table);
    if (Tables.isIceberg(table) && !Drops.hasFolderOfItsOwn(table)) {
      DROPPED.add(Tables.folder(Tables.location(table)));
    }
  }

  static void beforeCreate(IHMSHandler metastore, Table table) throws TException {
    if (!Tables.isIceberg(table)) {
      return;
    }
    // A table that is registered or migrated comes with its files.
    String metadata = Tables.parameter(table, Tables.METADATA);
    boolean isFirstVersion = metadata.contains("/00000-");
    boolean isNew = isFirstVersion && Tables.parameter(table, Tables.NAME_MAPPING).isEmpty();
    String fault = isNew ? fault(metastore, table) : null;
    if (fault == null && !(isFirstVersion && isInUsualFolder(metastore, table))) {
      fault =
          tablesAt(metastore, table).stream()
              .filter(
                  other ->
                      !isFirstVersion || Tables.parameter(other, Tables.METADATA).equals(metadata))
              .map(other -> taken(table, other))
              .findAny()
              .orElse(null);
    }
    if (fault != null) {
      throw new InvalidObjectException(fault);
    }
  }

  private static String taken(Table table, Table owner) {
    return TAKEN.formatted(Tables.name(table), Tables.location(table), Tables.name(owner));
  }

  /** The other Iceberg tables in a table's folder. It reads every table, so it is a last resort. */
  static List<Table> tablesAt(IHMSHandler metastore, Table table) throws MetaException {
    String folder = Tables.folder(Tables.location(table));
    List<Table> all = new ArrayList<>();
    try {
      for (String schema : metastore.get_all_databases()) {
        all.addAll(metastore.get_table_objects_by_name(schema, metastore.get_all_tables(schema)));
      }
    } catch (TException error) {
      throw new MetaException("cannot list the tables: " + error);
    }
    all.removeIf(
        other ->
            !Tables.isIceberg(other)
                || Tables.name(other).equalsIgnoreCase(Tables.name(table))
                || !Tables.folder(Tables.location(other)).equals(folder));
    return all;
  }

  static void requireReachable(IHMSHandler metastore, Database schema) throws MetaException {
    if (schema.isSetLocationUri()) {
      anyFile(metastore, new Path(schema.getLocationUri()), file -> true);
    }
  }

  static void beforeMove(IHMSHandler metastore, Table old, Table table)
      throws MetaException, InvalidOperationException {
    if (Tables.isIceberg(table)) {
      String fault = fault(metastore, table);
      if (fault != null) {
        discardMetadata(metastore, old, table);
        throw new InvalidOperationException(fault);
      }
    } else if (Tables.isManaged(table)
        && anyFile(metastore, new Path(Tables.location(table)), file -> true)) {
      // It reads them, and a drop must leave them.
      table.setTableType(TableType.EXTERNAL_TABLE.name());
      table.putToParameters("EXTERNAL", "TRUE");
    }
  }

  /** The writer cannot tell that its commit was refused, and would leave this among the files. */
  private static void discardMetadata(IHMSHandler metastore, Table old, Table table)
      throws MetaException {
    String file = Tables.parameter(table, Tables.METADATA);
    String base = Tables.parameter(table, "previous_metadata_location");
    if (base.equals(Tables.parameter(old, Tables.METADATA))
        && !file.equals(base)
        && file.endsWith(".metadata.json")) {
      Path path = new Path(file);
      try {
        metastore.getWh().getFs(path).delete(path, false);
      } catch (IOException error) {
        // It is only litter, and the refusal matters more.
      }
    }
  }

  /** Whether its writer chose the folder, from the schema's and the table's name. */
  private static boolean isInUsualFolder(IHMSHandler metastore, Table table) throws MetaException {
    Path folder = new Path(Tables.location(table));
    return Drops.isWithin(folder.toString(), schemaOf(metastore, table).getLocationUri())
        && (Drops.hasFolderOfItsOwn(table)
            || folder.getName().equalsIgnoreCase(table.getTableName()));
  }

  static Database schemaOf(IHMSHandler metastore, Table table) throws MetaException {
    try {
      return metastore.get_database(table.getDbName());
    } catch (TException absent) {
      throw new MetaException("cannot find schema " + table.getDbName() + ": " + absent);
    }
  }

  /** What is wrong with the folder of an Iceberg table that is new to it, or else null. */
  private static String fault(IHMSHandler metastore, Table table) throws MetaException {
    String location = Tables.location(table);
    Contents found = new Contents(table);
    anyFile(metastore, new Path(location), found::add);
    String foreign = found.foreign != null || found.hasSnapshot ? found.foreign : found.data;
    if (foreign != null) {
      return OVER_FILES.formatted(Tables.name(table), location, new Path(foreign).getName());
    }
    boolean isEmpty = List.of("", "0").contains(Tables.parameter(table, "numRows"));
    if (isEmpty
        && found.data != null
        && found.earlier != null
        && !isInUsualFolder(metastore, table)
        && !DROPPED.contains(Tables.folder(location))) {
      return tablesAt(metastore, table).stream()
          .map(owner -> taken(table, owner))
          .findAny()
          .orElse(OVER_A_TABLE.formatted(Tables.name(table), location, found.earlier));
    }
    return null;
  }

  /** Stops at the first that matches. */
  private static boolean anyFile(IHMSHandler metastore, Path folder, Predicate<Path> matches)
      throws MetaException {
    try {
      RemoteIterator<LocatedFileStatus> files =
          metastore.getWh().getFs(folder).listFiles(folder, true);
      while (files.hasNext()) {
        if (matches.test(files.next().getPath())) {
          return true;
        }
      }
      return false;
    } catch (FileNotFoundException absent) {
      return false;
    } catch (IOException error) {
      throw new MetaException(error.getMessage());
    }
  }

  /** The files in an Iceberg table's folder. Its writer may have put its own there already. */
  private static final class Contents {
    private final String ownMetadata;
    private final String metadataFolder;
    private final String dataFolder;

    /** A file where Iceberg puts none. */
    String foreign;

    /** A file where Iceberg puts rows. */
    String data;

    /** The latest metadata file of another table. */
    String earlier;

    boolean hasSnapshot;

    Contents(Table table) {
      ownMetadata = new Path(Tables.parameter(table, Tables.METADATA)).getName();
      metadataFolder = folder(table, "metadata");
      dataFolder = folder(table, "data");
    }

    private static String folder(Table table, String kind) {
      String given = Tables.parameter(table, "write." + kind + ".path");
      return Tables.folder(given.isEmpty() ? Tables.location(table) + "/" + kind : given);
    }

    /** Returns whether the rest can make no difference. */
    boolean add(Path file) {
      String name = file.getName();
      String parent = Tables.folder(file.getParent().toString());
      if (parent.startsWith(metadataFolder)) {
        hasSnapshot |= name.startsWith("snap-");
        if (name.endsWith(".metadata.json") && !name.equals(ownMetadata)) {
          // S3 lists in order, and the names start with their version.
          earlier = file.toString();
        }
      } else if (parent.startsWith(dataFolder)) {
        data = file.toString();
      } else if (!name.startsWith("_") && !name.startsWith(".")) {
        foreign = file.toString();
      }
      return foreign != null;
    }
  }
}
