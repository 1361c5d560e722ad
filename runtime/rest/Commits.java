package lakehouse.rest;

import org.apache.iceberg.TableMetadata;
import org.apache.iceberg.TableOperations;
import org.apache.iceberg.encryption.EncryptionManager;
import org.apache.iceberg.io.FileIO;
import org.apache.iceberg.io.LocationProvider;

/** One request's access to one table. */
final class Commits implements TableOperations {
  private final TableOperations table;
  private boolean hasCommitted;

  Commits(TableOperations table) {
    this.table = table;
  }

  @Override
  public void commit(TableMetadata base, TableMetadata next) {
    Storage.requireInS3(next.location());
    table.commit(base, next);
    hasCommitted = true;
  }

  /**
   * The adapter reads the table again for its answer. If that has been renamed meanwhile, a 404
   * would make the client delete the files that it has just committed.
   */
  @Override
  public TableMetadata current() {
    try {
      return table.current();
    } catch (RuntimeException error) {
      throw hasCommitted
          ? new IllegalStateException("the commit was made, but cannot be read back", error)
          : error;
    }
  }

  @Override
  public TableMetadata refresh() {
    return table.refresh();
  }

  @Override
  public FileIO io() {
    return table.io();
  }

  @Override
  public EncryptionManager encryption() {
    return table.encryption();
  }

  @Override
  public String metadataFileLocation(String name) {
    return table.metadataFileLocation(name);
  }

  @Override
  public LocationProvider locationProvider() {
    return table.locationProvider();
  }

  @Override
  public TableOperations temp(TableMetadata uncommitted) {
    return table.temp(uncommitted);
  }
}
