# check=skip=InvalidDefaultArgInFrom
# Builds one locked runtime onto Debian, with no network: the host has downloaded and verified everything.
ARG BASE

FROM ${BASE} AS install
COPY micromamba/bin/micromamba /usr/local/bin/
COPY conda/ /conda/
RUN micromamba create --yes --quiet --offline --no-rc --prefix /opt/lakehouse --file /conda/explicit.txt \
 && cd /opt/lakehouse \
 && rm -rf include man share/doc share/man share/gir-1.0 lib/*.a lib/jvm/jmods lib/jvm/lib/src.zip

FROM ${BASE} AS service
# The name and number of the user in Apache's Spark image.
RUN groupadd --gid 185 spark && useradd --uid 185 --gid 185 --home-dir /tmp --no-log-init --system spark
COPY --from=install /opt/lakehouse/ /opt/lakehouse/
COPY maven/ /opt/lakehouse/
RUN cd /opt/lakehouse && if [ -e compile-java.sh ]; then sh compile-java.sh; fi
ENV PATH=/opt/lakehouse/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin LANG=C.UTF-8
ARG STOP_SIGNAL
STOPSIGNAL ${STOP_SIGNAL}
USER 185:185

# Keeps the paths and entrypoint arguments of Apache's Spark image, so that existing manifests work.
FROM service AS engine
USER root
COPY spark-entrypoint.sh /opt/entrypoint.sh
RUN chmod 755 /opt/entrypoint.sh \
 && install -d /opt/spark && install -d -o spark -g spark /opt/spark/work-dir \
 && for part in bin data examples jars python sbin; do \
      ln -s /opt/lakehouse/lib/python3.*[0-9][0-9]/site-packages/pyspark/"$part" /opt/spark/; \
    done
ENV SPARK_HOME=/opt/spark JAVA_HOME=/opt/lakehouse/lib/jvm
WORKDIR /opt/spark/work-dir
USER 185:185
ENTRYPOINT ["tini", "--", "/opt/entrypoint.sh"]
