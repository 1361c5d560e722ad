#!/usr/bin/env bash
# Spark on Kubernetes starts its pods with the argument `driver` or `executor`, and passes the rest in
# the environment. Any other command runs as it is.
set -eo pipefail

case $1 in
  driver)
    shift
    exec "$SPARK_HOME/bin/spark-submit" --deploy-mode client \
      --conf "spark.driver.bindAddress=$SPARK_DRIVER_BIND_ADDRESS" "$@"
    ;;
  executor)
    java_options=()
    for ((index = 0; ; index++)); do
      variable=SPARK_JAVA_OPT_$index
      [[ -v $variable ]] || break
      java_options+=("${!variable}")
    done
    class_path=
    for entry in "$SPARK_CONF_DIR" "$HADOOP_CONF_DIR" "$SPARK_CLASSPATH" "$SPARK_HOME/jars/*" \
      "$SPARK_EXTRA_CLASSPATH" "$SPARK_DIST_CLASSPATH" "$PWD"; do
      [ -z "$entry" ] || class_path+=${class_path:+:}$entry
    done
    exec "$JAVA_HOME/bin/java" "${java_options[@]}" "-Xmx$SPARK_EXECUTOR_MEMORY" -cp "$class_path" \
      org.apache.spark.scheduler.cluster.k8s.KubernetesExecutorBackend \
      --driver-url "$SPARK_DRIVER_URL" --app-id "$SPARK_APPLICATION_ID" \
      --executor-id "$SPARK_EXECUTOR_ID" --cores "$SPARK_EXECUTOR_CORES" \
      --hostname "$SPARK_EXECUTOR_POD_IP" --podName "$SPARK_EXECUTOR_POD_NAME" \
      --resourceProfileId "$SPARK_RESOURCE_PROFILE_ID"
    ;;
  *) exec "$@" ;;
esac
