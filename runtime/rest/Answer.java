package lakehouse.rest;

import com.sun.net.httpserver.HttpExchange;
import java.io.IOException;

/** An HTTP status, with JSON or nothing. */
record Answer(int status, byte[] json) {
  static Answer empty(int status) {
    return new Answer(status, new byte[0]);
  }

  void send(HttpExchange exchange) throws IOException {
    if (json.length == 0 || exchange.getRequestMethod().equals("HEAD")) {
      exchange.sendResponseHeaders(status, -1);
      return;
    }
    exchange.getResponseHeaders().set("Content-Type", "application/json");
    exchange.sendResponseHeaders(status, json.length);
    // The JDK keeps a buffer of twice the largest write for as long as the connection lasts.
    int piece = 16 * 1024;
    for (int start = 0; start < json.length; start += piece) {
      exchange.getResponseBody().write(json, start, Math.min(piece, json.length - start));
    }
  }
}
