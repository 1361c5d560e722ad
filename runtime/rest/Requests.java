package lakehouse.rest;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.stream.Collectors.joining;

import com.sun.net.httpserver.HttpExchange;
import java.io.IOException;
import java.net.URLDecoder;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.Semaphore;
import org.apache.iceberg.rest.Endpoints;
import org.apache.iceberg.rest.RESTResponse;
import org.apache.iceberg.rest.RESTUtil;

/** Takes HTTP requests to the catalog. The first of them loads Iceberg and Hive. */
final class Requests {
  private static final int MAX_BODY_MIB = 8;

  // Each request holds a table's metadata in memory. Writers may wait long for a table's lock, so
  // readers do not queue with them.
  private static final Semaphore READERS = new Semaphore(2, true);
  private static final Semaphore WRITERS = new Semaphore(4, true);

  private static Endpoints endpoints;

  private Requests() {}

  static Answer answer(HttpExchange exchange) throws IOException {
    String method = exchange.getRequestMethod();
    Semaphore turns = method.equals("GET") || method.equals("HEAD") ? READERS : WRITERS;
    turns.acquireUninterruptibly();
    try {
      RESTResponse response =
          endpoints().call(method, path(exchange), query(exchange), body(exchange));
      return response == null ? Answer.empty(204) : new Answer(200, Endpoints.json(response));
    } catch (RuntimeException | LinkageError error) {
      return Failures.answer(error);
    } finally {
      turns.release();
    }
  }

  private static synchronized Endpoints endpoints() throws IOException {
    if (endpoints == null) {
      endpoints = new Endpoints(GuardedCatalog.configured());
    }
    return endpoints;
  }

  /** Spelled in one way, as the adapter would take %2E, an escaped dot, for a separator. */
  private static String path(HttpExchange exchange) {
    // Iceberg's Java client always escapes a plus sign, and its older releases send one for a
    // space.
    String client = exchange.getRequestHeaders().getFirst("X-Client-Version");
    String plus = client != null && client.startsWith("Apache Iceberg") ? "%20" : "%2B";
    String path = exchange.getRequestURI().getRawPath().substring(1).replace("+", plus);
    return Arrays.stream(path.split("/"))
        .map(segment -> RESTUtil.encodePathSegment(URLDecoder.decode(segment, UTF_8)))
        .collect(joining("/"));
  }

  private static Map<String, String> query(HttpExchange exchange) {
    String query = exchange.getRequestURI().getRawQuery();
    Map<String, String> parameters = new HashMap<>();
    for (String pair : query == null ? new String[0] : query.split("&")) {
      String[] parts = pair.split("=", 2);
      // The specification takes an empty `parent` or `pageToken` for none.
      if (parts.length == 2 && !parts[1].isEmpty()) {
        parameters.put(URLDecoder.decode(parts[0], UTF_8), URLDecoder.decode(parts[1], UTF_8));
      }
    }
    return parameters;
  }

  private static byte[] body(HttpExchange exchange) throws IOException {
    byte[] body = exchange.getRequestBody().readNBytes((MAX_BODY_MIB << 20) + 1);
    if (body.length > MAX_BODY_MIB << 20) {
      throw new IllegalArgumentException("the request is over " + MAX_BODY_MIB + " MiB");
    }
    return body;
  }
}
