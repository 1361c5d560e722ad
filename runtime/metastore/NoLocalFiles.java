package lakehouse.metastore;

import java.io.IOException;
import java.net.URI;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FSDataOutputStream;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.util.Progressable;

/** Takes the place of Hadoop's `file:` scheme, so that no client can reach this machine's files. */
public final class NoLocalFiles extends FileSystem {
  private static IOException refusal(Path path) {
    return new IOException(
        "the metastore has no access to local files such as " + path + "; use an s3a:// location");
  }

  @Override
  public URI getUri() {
    return URI.create("file:///");
  }

  @Override
  public Path getWorkingDirectory() {
    return new Path(getUri());
  }

  @Override
  public void setWorkingDirectory(Path path) {}

  @Override
  public FileStatus getFileStatus(Path path) throws IOException {
    throw refusal(path);
  }

  @Override
  public FileStatus[] listStatus(Path path) throws IOException {
    throw refusal(path);
  }

  @Override
  public FSDataInputStream open(Path path, int buffer) throws IOException {
    throw refusal(path);
  }

  @Override
  public FSDataOutputStream create(
      Path path,
      FsPermission permission,
      boolean overwrite,
      int buffer,
      short replication,
      long blockSize,
      Progressable progress)
      throws IOException {
    throw refusal(path);
  }

  @Override
  public FSDataOutputStream append(Path path, int buffer, Progressable progress)
      throws IOException {
    throw refusal(path);
  }

  @Override
  public boolean mkdirs(Path path, FsPermission permission) throws IOException {
    throw refusal(path);
  }

  @Override
  public boolean rename(Path from, Path to) throws IOException {
    throw refusal(from);
  }

  @Override
  public boolean delete(Path path, boolean recursive) throws IOException {
    throw refusal(path);
  }
}
