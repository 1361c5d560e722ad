package lakehouse.spark;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.security.MessageDigest;
import javax.servlet.Filter;
import javax.servlet.FilterChain;
import javax.servlet.ServletException;
import javax.servlet.ServletRequest;
import javax.servlet.ServletResponse;
import javax.servlet.http.HttpServletRequest;
import javax.servlet.http.HttpServletResponse;

/** Keeps Spark's UI for requests that have come through the stack's gate. */
public final class GateFilter implements Filter {
  private final byte[] key = System.getenv("LAKEHOUSE_GATE_KEY").getBytes(UTF_8);

  @Override
  public void doFilter(ServletRequest request, ServletResponse response, FilterChain chain)
      throws IOException, ServletException {
    String given = ((HttpServletRequest) request).getHeader("X-Lakehouse-Key");
    if (given != null && MessageDigest.isEqual(key, given.getBytes(UTF_8))) {
      chain.doFilter(request, response);
      return;
    }
    ((HttpServletResponse) response).setStatus(HttpServletResponse.SC_FORBIDDEN);
    response.setContentType("text/plain");
    response.getWriter().println("lakehouse: use the address that `lakehouse jobs` shows");
  }
}
