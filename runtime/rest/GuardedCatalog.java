package lakehouse.rest;

import java.io.IOException;
import java.io.InputStreamReader;
import java.io.Reader;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.Path;
import org.apache.iceberg.Table;
import org.apache.iceberg.TableMetadata;
import org.apache.iceberg.TableOperations;
import org.apache.iceberg.TableProperties;
import org.apache.iceberg.catalog.Namespace;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.exceptions.NotFoundException;
import org.apache.iceberg.exceptions.ValidationException;
import org.apache.iceberg.hive.HiveCatalog;
import org.apache.iceberg.rest.RESTUtil;

/** The metastore's tables, with the guards that the metastore cannot apply itself. */
public final class GuardedCatalog extends HiveCatalog {
  private GuardedCatalog() {}

  /** From catalog.properties and core-site.xml on the class path. It connects to nothing yet. */
  static GuardedCatalog configured() throws IOException {
    Properties file = new Properties();
    try (Reader text =
        new InputStreamReader(
            ClassLoader.getSystemResourceAsStream("catalog.properties"), StandardCharsets.UTF_8)) {
      file.load(text);
    }
    Map<String, String> properties = new HashMap<>();
    file.stringPropertyNames().forEach(name -> properties.put(name, file.getProperty(name)));
    GuardedCatalog catalog = new GuardedCatalog();
    catalog.setConf(new Configuration());
    catalog.initialize("lakehouse", properties);
    return catalog;
  }

  @Override
  public TableOperations newTableOps(TableIdentifier name) {
    return new Commits(super.newTableOps(name));
  }

  @Override
  public void createNamespace(Namespace name, Map<String, String> properties) {
    Storage.requireInS3(properties.get("location"));
    super.createNamespace(name, properties);
  }

  @Override
  public boolean setProperties(Namespace name, Map<String, String> properties) {
    Storage.requireInS3(properties.get("location"));
    return super.setProperties(name, properties);
  }

  /** The adapter splits a parent at its dots, and PyIceberg escapes one twice. */
  @Override
  public List<Namespace> listNamespaces(Namespace parent) {
    if (parent.isEmpty()) {
      return super.listNamespaces(parent);
    }
    Namespace whole = Namespace.of(String.join(".", parent.levels()));
    return super.listNamespaces(
        namespaceExists(whole) ? whole : Namespace.of(RESTUtil.decodePathSegment(whole.level(0))));
  }

  /** Hive has no tables in a schema that does not exist, where clients expect an error. */
  @Override
  public List<TableIdentifier> listTables(Namespace name) {
    loadNamespaceMetadata(name);
    return super.listTables(name);
  }

  /** Iceberg deletes the metadata file of a failed commit, even if it is another table's. */
  @Override
  public Table registerTable(TableIdentifier name, String metadataFile) {
    return Storage.withoutDeleting(() -> super.registerTable(name, metadataFile));
  }

  /** To the metastore, a purge looks like any other drop. */
  @Override
  public boolean dropTable(TableIdentifier name, boolean purge) {
    ValidationException.check(
        !(purge && wouldLoseAdoptedFiles(name)),
        "%s took in files that were there before it, and a purge would delete them."
            + " Drop it without purging, or set its property gc.enabled to false",
        name);
    return super.dropTable(name, purge);
  }

  private boolean wouldLoseAdoptedFiles(TableIdentifier name) {
    try {
      TableMetadata table = isValidIdentifier(name) ? newTableOps(name).current() : null;
      return table != null
          && table.properties().containsKey(TableProperties.DEFAULT_NAME_MAPPING)
          && table.propertyAsBoolean(TableProperties.GC_ENABLED, true);
    } catch (NotFoundException broken) {
      // It must be droppable, and without its metadata a purge finds no files.
      return false;
    }
  }

  /**
   * Refuses a staged table among other files. The metastore would too, but only once the client has
   * written its rows there, where they would stay.
   */
  public void beforeStaging(String name, String location) {
    if (location == null) {
      return;
    }
    Storage.requireInS3(location);
    Path folder = new Path(location);
    try {
      for (FileStatus entry : folder.getFileSystem(getConf()).listStatus(folder)) {
        String file = entry.getPath().getName();
        ValidationException.check(
            file.matches("data|metadata|[._].*"),
            "%s would be an Iceberg table that does not read the files in %s, such as %s."
                + " For a new table, leave the location out",
            name,
            location,
            file);
      }
    } catch (IOException absentOrUnreachable) {
      // The metastore has the last word.
    }
  }
}
