# The built-in components. Each `definition` has the schema of an entry of `services:` in a stack file, and
# src/stack/built_in.rs explains the other keys. After changing any packages, run `lakehouse lock`.

components:
  minio:
    title: MinIO
    namespace: minio
    provides: { capability: s3, listener: api, access_key: s3-access-key, secret_key: s3-secret-key }
    settings: [buckets, config, env, memory, ports, storage]
    logins: { api: own, console: own }
    holds: objects/lakehouse
    secret_prefix: s3
    definition:
      packages: [minio-server ==2025.01.20.14.49.07]
      template: minio.yaml.j2
      listeners:
        api: { port: 9000, scheme: http, variable: AWS_ENDPOINT_URL, host: s3 }
        console: { port: 9001, scheme: http, host: minio }
      secrets:
        access-key: { variable: AWS_ACCESS_KEY_ID, length: 20 }
        secret-key: { variable: AWS_SECRET_ACCESS_KEY }
      memory: 256Mi
      storage: 50Gi

  postgres:
    title: Postgres
    namespace: metastore
    provides: { capability: database, listener: sql, user: lakehouse, password: postgres-password }
    settings: [config, env, memory, ports, storage]
    logins: { sql: own }
    holds: cluster
    definition:
      packages: [postgresql ==18.6]
      template: postgres.yaml.j2
      listeners:
        sql: { port: 5432, scheme: postgresql }
      secrets: [password]
      memory: 128Mi
      storage: 5Gi
      refuses_root: true
      # SIGTERM would wait for every client to leave.
      stop_signal: SIGINT

  hive-metastore:
    title: metastore
    namespace: metastore
    provides: { capability: catalog, listener: thrift, database: metastore }
    settings: [config, env, memory, ports]
    logins: { thrift: { sasl: gate } }
    definition:
      # postgresql is here for psql, which creates the schema in one transaction.
      packages: [openjdk ==17.0.18, postgresql ==18.6]
      template: hive-metastore.yaml.j2
      listeners:
        thrift: { port: 9083, scheme: thrift, variable: METASTORE_URI }
      needs: [s3, database]
      memory: 512Mi
    files:
      maven:
        # 4.0.1 removed `get_table`, which the Hive client inside Spark still calls.
        - unpack: org.apache.hive:hive-standalone-metastore-server:4.0.0:tar.gz:bin
          only: [lib, scripts/metastore/upgrade/postgres]
          into: share/metastore
        # What the metastore expects from a Hadoop installation, and S3A.
        - into: share/metastore/hadoop
          jars:
            - org.apache.hadoop:hadoop-client-api:3.3.6
            - org.apache.hadoop:hadoop-client-runtime:3.3.6
            - org.apache.hadoop:hadoop-hdfs:3.3.6
            - org.apache.hadoop:hadoop-aws:3.3.6
            - com.amazonaws:aws-java-sdk-core:1.12.797
            - com.amazonaws:aws-java-sdk-s3:1.12.797
            - com.amazonaws:aws-java-sdk-dynamodb:1.12.797
            - com.google.code.gson:gson:2.10.1
            - commons-collections:commons-collections:3.2.2
            - commons-io:commons-io:2.16.1
            - javax.servlet:javax.servlet-api:3.1.0
            - joda-time:joda-time:2.12.7
            - org.apache.httpcomponents:httpclient:4.5.13
            - org.slf4j:slf4j-api:1.7.36
        # The bundled driver predates this Postgres, so this one goes first on the class path.
        - into: share/metastore/jdbc
          jars: [org.postgresql:postgresql:42.7.15]
        # For iceberg-rest. The adapter that answers REST requests from any catalog is in the tests jar.
        - into: share/rest/lib
          jars:
            - org.apache.iceberg:iceberg-api:1.12.0
            - org.apache.iceberg:iceberg-bundled-guava:1.12.0
            - org.apache.iceberg:iceberg-common:1.12.0
            - org.apache.iceberg:iceberg-core:1.12.0
            - org.apache.iceberg:iceberg-core:1.12.0:jar:tests
            - org.apache.iceberg:iceberg-hive-metastore:1.12.0
            - org.apache.avro:avro:1.12.2
            - org.apache.httpcomponents.core5:httpcore5:5.5.1
            # Iceberg names a setting that Hive 4 renamed.
            - org.apache.hive:hive-common:3.1.3
            - commons-lang:commons-lang:2.6
      own:
        - { from: metastore, into: share/metastore/guard, class_path: [share/metastore/lib, share/metastore/hadoop] }
        - from: rest
          into: share/rest/server
          class_path: [share/rest/lib, share/metastore/guard, share/metastore/lib, share/metastore/hadoop]

  iceberg-rest:
    title: REST catalog
    namespace: metastore
    provides: { capability: rest, listener: http }
    settings: [config, env, memory, ports]
    logins: { http: { header: X-Lakehouse-Key } }
    # It needs most of the same jars, and so has no install or image of its own.
    runtime_of: hive-metastore
    starts_early: true
    definition:
      template: iceberg-rest.yaml.j2
      listeners:
        http: { port: 8181, scheme: http, variable: ICEBERG_REST_URI, host: iceberg }
      needs: [catalog, s3]
      memory: 256Mi

  trino:
    title: Trino
    namespace: trino
    provides: { capability: sql, listener: http }
    settings: [catalogs, config, env, memory, ports, workers]
    logins:
      http:
        jwt:
          user_headers: [X-Trino-Original-User, X-Trino-User]
          # Trino takes a token only on a secure connection. The first says that this is one, and with the second its
          # links still begin with http.
          headers: { Proxy-ssl-id: gate, X-Forwarded-Proto: http }
    starts_early: true
    definition:
      packages: [openjdk ==24.0.2]
      template: trino.yaml.j2
      listeners:
        http: { port: 8080, scheme: http, variable: TRINO_URL, host: trino }
      needs: [catalog, s3]
      memory: 2Gi
    files:
      maven:
        # 476 is the last server published to Maven.
        - { unpack: "io.trino:trino-server-core:476:tar.gz", only: [lib], into: share/trino }
        - { unpack: "io.trino:trino-iceberg:476:zip", into: share/trino/plugin/iceberg }
        - { unpack: "io.trino:trino-hive:476:zip", into: share/trino/plugin/hive }
    connectors:
      installed: [hive, iceberg]
      catalogs: [hive, lakehouse]
      plugin: "io.trino:trino-NAME:476:zip"
      renamed: { gsheets: google-sheets, trino_thrift: thrift }
      into: share/trino/plugin

  spark:
    title: Spark
    namespace: spark-operator
    role: engine
    provides: { capability: spark }
    settings: [conf, env, packages, version]
    definition:
      # PySpark 3.5 supports Python up to 3.11.
      packages: [python 3.11.*, openjdk ==17.0.18]
      template: spark.yaml.j2
      needs: [catalog, s3]
    files:
      conda_on_linux: [tini, procps-ng]
      maven:
        - into: &spark-jars lib/python3.11/site-packages/pyspark/jars
          jars: [org.apache.iceberg:iceberg-aws-bundle:1.12.0]
      own:
        - { from: spark, into: share/guard, class_path: [*spark-jars] }
        - { from: pyspark, into: lib/python3.11/site-packages }
    # Each hadoop-aws is of the version of the Hadoop client inside that Spark.
    versions:
      "3.5":
        # Its pandas API breaks on NumPy 2 and pandas 3.
        conda: [pyspark ==3.5.5, numpy <2, pandas <3]
        maven:
          - into: *spark-jars
            jars:
              - org.apache.iceberg:iceberg-spark-runtime-3.5_2.12:1.12.0
              - org.apache.hadoop:hadoop-aws:3.3.4
              - com.amazonaws:aws-java-sdk-core:1.12.797
              - com.amazonaws:aws-java-sdk-s3:1.12.797
              - com.amazonaws:aws-java-sdk-dynamodb:1.12.797
        own:
          - { from: spark-ui, into: share/guard, class_path: [*spark-jars] }
      "4.1":
        conda: [pyspark ==4.1.2, pandas <3]
        maven:
          - into: *spark-jars
            jars:
              - org.apache.iceberg:iceberg-spark-runtime-4.1_2.13:1.12.0
              - org.apache.hadoop:hadoop-aws:3.4.2
              - software.amazon.awssdk:bundle:2.29.52
        own:
          - { from: spark-ui, into: share/guard, class_path: [*spark-jars], renamed: { javax.servlet: jakarta.servlet } }

  spark-operator:
    namespace: spark-operator
    role: release
    provides: { capability: operator }
    settings: [chart, installed, repo, values, version]
    definition:
      template: spark-operator.yaml.j2
      needs: [spark]
    chart: { name: spark-operator, repo: "https://kubeflow.github.io/spark-operator", version: 2.5.2 }

  ingress-nginx:
    namespace: ingress-nginx
    role: release
    provides: { capability: ingress, listener: http }
    settings: [chart, ports, repo, values, version]
    definition:
      template: ingress-nginx.yaml.j2
      listeners:
        http: { port: 8088, scheme: http }
    # The last release: upstream retired the project in March 2026.
    chart: { name: ingress-nginx, repo: "https://kubernetes.github.io/ingress-nginx", version: 4.15.1 }

# Programs that lakehouse itself runs.
tools:
  kubernetes-tools:
    conda: [kubernetes-kind ==0.31.0, kubernetes-helm ==4.2.0]
  # Installs a runtime inside `docker build`.
  micromamba:
    conda: [micromamba ==2.9.0]
  # Solves and installs `pypi:` packages, for a Python of any version.
  uv:
    conda: [uv ==0.12.21, python 3.11.*]
  # Only for machines with no `mvn` of their own.
  maven:
    conda: [maven ==3.9.16, openjdk ==17.0.18]

base_images:
  # Built for the kind release above, and the newest of its images that still boots on cgroup v1.
  node: kindest/node:v1.34.3@sha256:08497ee19eace7b4b5348db5c6a1591d7752b164530a36f855cb0f2bdcbadd48
  service: debian:bookworm-slim
