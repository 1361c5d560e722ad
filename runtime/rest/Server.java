package lakehouse.rest;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.security.MessageDigest;
import java.util.concurrent.Executors;

/** The REST catalog's listener. It uses only the JDK, so that it starts at once. */
public final class Server {
  private static final String KEY = System.getenv("LAKEHOUSE_GATE_KEY");
  private static final String REFUSAL =
      """
      {"error": {"code": 403, "type": "ForbiddenException", "message": \
      "this port is private to the stack; use the address that `lakehouse env` gives"}}
      """;

  private Server() {}

  /** Takes the address and the port to listen on. */
  public static void main(String[] arguments) throws IOException {
    // Headers and body are written apart, so each answer would wait 40 ms for an acknowledgement.
    System.setProperty("sun.net.httpserver.nodelay", "true");
    InetSocketAddress address = new InetSocketAddress(arguments[0], Integer.parseInt(arguments[1]));
    HttpServer server = HttpServer.create(address, 256);
    server.createContext("/", Server::serve);
    // Unbounded, so that a probe never queues behind a commit. Requests limits the real work.
    server.setExecutor(Executors.newCachedThreadPool());
    server.start();
    System.out.println("The Iceberg REST catalog listens on " + String.join(":", arguments));
  }

  private static void serve(HttpExchange exchange) throws IOException {
    try (exchange) {
      answer(exchange).send(exchange);
    }
  }

  private static Answer answer(HttpExchange exchange) throws IOException {
    if (exchange.getRequestMethod().equals("GET")
        && exchange.getRequestURI().getRawPath().equals("/health")) {
      return Answer.empty(200);
    }
    return hasKey(exchange) ? Requests.answer(exchange) : new Answer(403, REFUSAL.getBytes(UTF_8));
  }

  private static boolean hasKey(HttpExchange exchange) {
    String given = exchange.getRequestHeaders().getFirst("X-Lakehouse-Key");
    return KEY == null
        || given != null && MessageDigest.isEqual(given.getBytes(UTF_8), KEY.getBytes(UTF_8));
  }
}
