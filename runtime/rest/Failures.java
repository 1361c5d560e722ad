package lakehouse.rest;

import java.io.IOException;
import lakehouse.metastore.Registrations;
import org.apache.hadoop.fs.s3a.UnknownStoreException;
import org.apache.hadoop.hive.metastore.api.InvalidObjectException;
import org.apache.hadoop.hive.metastore.api.InvalidOperationException;
import org.apache.hadoop.hive.metastore.api.MetaException;
import org.apache.iceberg.exceptions.CommitStateUnknownException;
import org.apache.iceberg.exceptions.NamespaceNotEmptyException;
import org.apache.iceberg.exceptions.NoSuchIcebergTableException;
import org.apache.iceberg.rest.Endpoints;
import org.apache.iceberg.rest.RESTCatalogAdapter;
import org.apache.iceberg.rest.responses.ErrorResponse;
import org.slf4j.LoggerFactory;

/**
 * Words an error for a client. A writer deletes its new files after a 4xx and keeps them after a
 * 500, so whatever may have been committed must be a 500.
 */
final class Failures {
  private Failures() {}

  static Answer answer(Throwable error) throws IOException {
    ErrorResponse response = describe(error);
    if (response.code() == 500) {
      LoggerFactory.getLogger(Failures.class).error("A request failed", error);
    }
    return new Answer(response.code(), Endpoints.json(response));
  }

  private static ErrorResponse describe(Throwable error) {
    Throwable cause = error.getCause();
    if (isRefusal(cause) && !(error instanceof NamespaceNotEmptyException)) {
      return response(400, "BadRequestException", cause.getMessage());
    }
    if (cause instanceof UnknownStoreException) {
      return response(400, "BadRequestException", error.getMessage() + ": no such bucket");
    }
    int status = status(error);
    // Clients tell a missing table from a missing namespace by this name.
    String type =
        error instanceof NoSuchIcebergTableException
            ? "NoSuchTableException"
            : error.getClass().getSimpleName();
    String message = error.getMessage() == null ? type : error.getMessage();
    boolean hidesCause =
        status == 500 && cause != null && !(error instanceof CommitStateUnknownException);
    return response(status, type, hidesCause ? message + ": " + firstLine(cause) : message);
  }

  /**
   * The metastore changed nothing, and said why. Iceberg drops the reason, and takes a refused move
   * for a commit of unknown outcome.
   */
  private static boolean isRefusal(Throwable cause) {
    return cause instanceof InvalidObjectException
        || cause instanceof InvalidOperationException
        || cause instanceof MetaException
            && String.valueOf(cause.getMessage()).startsWith(Registrations.REFUSED);
  }

  private static int status(Throwable error) {
    if (error instanceof NumberFormatException) {
      return 400;
    }
    ErrorResponse.Builder usual = ErrorResponse.builder().responseCode(500);
    if (error instanceof Exception exception) {
      RESTCatalogAdapter.configureResponseFromException(exception, usual);
    }
    return usual.build().code();
  }

  /** Hive puts stack traces into its messages. */
  private static String firstLine(Throwable error) {
    return error.toString().lines().findFirst().orElseThrow();
  }

  private static ErrorResponse response(int status, String type, String message) {
    return ErrorResponse.builder().responseCode(status).withType(type).withMessage(message).build();
  }
}
