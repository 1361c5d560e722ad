// In Iceberg's package, as its routes and its JSON mapper are not public.
package org.apache.iceberg.rest;

import java.io.IOException;
import java.net.URI;
import java.util.Arrays;
import java.util.EnumSet;
import java.util.HashMap;
import java.util.Map;
import java.util.Set;
import lakehouse.rest.GuardedCatalog;
import org.apache.iceberg.rest.HTTPRequest.HTTPMethod;
import org.apache.iceberg.rest.requests.CreateTableRequest;
import org.apache.iceberg.rest.responses.ConfigResponse;
import org.apache.iceberg.util.Pair;

/** The part of Iceberg's own REST adapter that is served. */
public final class Endpoints {
  /**
   * Of the rest, a commit to several tables is not atomic, tokens and metrics are stubs, scan plans
   * stay in memory, and views have not been tried beside Trino's own.
   */
  private static final Set<Route> SERVED =
      EnumSet.of(
          Route.LIST_NAMESPACES,
          Route.CREATE_NAMESPACE,
          Route.NAMESPACE_EXISTS,
          Route.LOAD_NAMESPACE,
          Route.DROP_NAMESPACE,
          Route.UPDATE_NAMESPACE,
          Route.LIST_TABLES,
          Route.CREATE_TABLE,
          Route.TABLE_EXISTS,
          Route.LOAD_TABLE,
          Route.REGISTER_TABLE,
          Route.UPDATE_TABLE,
          Route.DROP_TABLE,
          Route.RENAME_TABLE);

  private final GuardedCatalog catalog;
  private final RESTCatalogAdapter adapter;

  public Endpoints(GuardedCatalog catalog) {
    this.catalog = catalog;
    adapter = new RESTCatalogAdapter(catalog);
  }

  /** Null if the endpoint answers with nothing. */
  public RESTResponse call(String method, String path, Map<String, String> query, byte[] json) {
    Pair<Route, Map<String, String>> found = find(method, path);
    if (found != null && found.first() == Route.CONFIG) {
      return config();
    }
    if (found == null || !SERVED.contains(found.first())) {
      throw new UnsupportedOperationException(
          "this catalog does not serve %s /%s; /v1/config lists what it does"
              .formatted(method, path));
    }
    Route route = found.first();
    RESTRequest body = route.requestClass() == null ? null : parse(json, route.requestClass());
    if (body instanceof CreateTableRequest create && create.stageCreate()) {
      catalog.beforeStaging(create.name(), create.location());
    }
    // It gets no headers, so it cannot replay an answer from before a restore by Idempotency-Key.
    HTTPRequest request =
        ImmutableHTTPRequest.builder()
            .baseUri(URI.create("http://unused"))
            .method(route.method())
            .path(path)
            .queryParameters(query)
            .body(body)
            .build();
    Map<String, String> variables = new HashMap<>(query);
    variables.putAll(found.second());
    return adapter.handleRequest(route, variables, request, RESTResponse.class, headers -> {});
  }

  public static byte[] json(RESTResponse response) throws IOException {
    return RESTObjectMapper.mapper().writeValueAsBytes(response);
  }

  private static Pair<Route, Map<String, String>> find(String method, String path) {
    boolean isKnown = Arrays.stream(HTTPMethod.values()).anyMatch(one -> one.name().equals(method));
    return isKnown ? Route.from(HTTPMethod.valueOf(method), path) : null;
  }

  private static ConfigResponse config() {
    return ConfigResponse.builder()
        .withEndpoints(
            SERVED.stream()
                .map(route -> Endpoint.create(route.method().name(), route.resourcePath()))
                .toList())
        .build();
  }

  private static RESTRequest parse(byte[] json, Class<? extends RESTRequest> type) {
    try {
      RESTRequest request = RESTObjectMapper.mapper().readValue(json, type);
      request.validate();
      return request;
    } catch (IOException | IllegalArgumentException | NullPointerException error) {
      throw new IllegalArgumentException(
          "the body is no " + type.getSimpleName() + ": " + error.getMessage());
    }
  }
}
