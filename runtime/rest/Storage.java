package lakehouse.rest;

import java.util.Map;
import java.util.function.Supplier;
import org.apache.hadoop.conf.Configuration;
import org.apache.iceberg.exceptions.ValidationException;
import org.apache.iceberg.hadoop.HadoopFileIO;
import org.apache.iceberg.io.FileIO;
import org.apache.iceberg.io.InputFile;
import org.apache.iceberg.io.OutputFile;

/** The stack's S3 and nothing else. Hadoop would also open local files, and any HTTP address. */
public final class Storage implements FileIO {
  private static final long serialVersionUID = 1;
  private static final ThreadLocal<Boolean> MAY_DELETE = ThreadLocal.withInitial(() -> true);

  private final HadoopFileIO files = new HadoopFileIO(new Configuration());

  /** Null stands for the default location. */
  static void requireInS3(String location) {
    ValidationException.check(
        location == null || location.matches("(?s)s3a?://[^/].*"),
        "the catalog has no access to local files or other addresses such as %s;"
            + " use an s3a:// location",
        location);
  }

  static <T> T withoutDeleting(Supplier<T> work) {
    MAY_DELETE.set(false);
    try {
      return work.get();
    } finally {
      MAY_DELETE.remove();
    }
  }

  @Override
  public InputFile newInputFile(String location) {
    requireInS3(location);
    return files.newInputFile(location);
  }

  @Override
  public OutputFile newOutputFile(String location) {
    requireInS3(location);
    return files.newOutputFile(location);
  }

  @Override
  public void deleteFile(String location) {
    requireInS3(location);
    if (MAY_DELETE.get()) {
      files.deleteFile(location);
    }
  }

  @Override
  public Map<String, String> properties() {
    return Map.of();
  }
}
