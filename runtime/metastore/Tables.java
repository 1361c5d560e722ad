package lakehouse.metastore;

import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hive.metastore.TableType;
import org.apache.hadoop.hive.metastore.api.Table;

/** What the metastore's record of a table says. */
final class Tables {
  static final String METADATA = "metadata_location";

  /** `add_files` and `migrate` set this, as the files that they take in have no field ids. */
  static final String NAME_MAPPING = "schema.name-mapping.default";

  private Tables() {}

  /** Empty if it is not set. */
  static String parameter(Table table, String name) {
    return table.isSetParameters() ? table.getParameters().getOrDefault(name, "") : "";
  }

  /** Empty if it has none. */
  static String location(Table table) {
    return table.isSetSd() && table.getSd().isSetLocation() ? table.getSd().getLocation() : "";
  }

  static String name(Table table) {
    return table.getDbName() + "." + table.getTableName();
  }

  static boolean isIceberg(Table table) {
    return parameter(table, "table_type").equalsIgnoreCase("iceberg");
  }

  /** Whether the metastore itself deletes the table's folder when it is dropped. */
  static boolean isManaged(Table table) {
    return TableType.MANAGED_TABLE.name().equals(table.getTableType())
        && !parameter(table, "EXTERNAL").equalsIgnoreCase("true");
  }

  /** The same for s3:// and s3a://. It ends in a slash, so that a prefix is a folder above. */
  static String folder(String location) {
    return new Path(location).toString().replaceFirst("^s3[an]:", "s3:").replaceFirst("/?$", "/");
  }
}
