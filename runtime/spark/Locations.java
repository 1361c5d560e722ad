package lakehouse.spark;

import java.io.IOException;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.Path;
import org.apache.iceberg.spark.SparkCatalog;
import org.apache.spark.sql.SparkSessionExtensions;
import org.apache.spark.sql.SparkSessionExtensionsProvider;
import org.apache.spark.sql.catalyst.analysis.NoSuchTableException;
import org.apache.spark.sql.catalyst.analysis.ResolvedIdentifier;
import org.apache.spark.sql.catalyst.plans.logical.CreateTableAsSelect;
import org.apache.spark.sql.catalyst.plans.logical.DropTable;
import org.apache.spark.sql.catalyst.plans.logical.LogicalPlan;
import org.apache.spark.sql.catalyst.plans.logical.ReplaceTableAsSelect;
import org.apache.spark.sql.catalyst.plans.logical.TableSpecBase;
import org.apache.spark.sql.connector.catalog.Table;
import scala.Option;
import scala.runtime.BoxedUnit;

/**
 * Refuses to write a new Iceberg table's rows among other files. The metastore refuses such a table
 * too, but hears of it only once the rows are in the folder, where they would stay.
 */
public final class Locations implements SparkSessionExtensionsProvider {
  private static final String OVER_FILES =
      """
      %1$s would be an Iceberg table that does not read the files in %2$s, such as %3$s. \
      For a new table, leave the location out. To copy the files into one: \
      CREATE TABLE %1$s AS SELECT * FROM parquet.`%2$s`\
      """;

  @Override
  public BoxedUnit apply(SparkSessionExtensions extensions) {
    extensions.injectCheckRule(
        session ->
            plan -> {
              if (plan instanceof CreateTableAsSelect create
                  && !(create.ignoreIfExists() && exists(create.name()))) {
                check(create.name(), create.tableSpec(), session.sessionState().newHadoopConf());
              } else if (plan instanceof ReplaceTableAsSelect replace) {
                check(replace.name(), replace.tableSpec(), session.sessionState().newHadoopConf());
              } else if (plan instanceof DropTable drop && drop.purge() && exists(drop.child())) {
                requireNoAdoptedFiles((ResolvedIdentifier) drop.child());
              }
              return BoxedUnit.UNIT;
            });
    return BoxedUnit.UNIT;
  }

  private static boolean exists(LogicalPlan name) {
    return name instanceof ResolvedIdentifier table
        && table.catalog() instanceof SparkCatalog catalog
        && catalog.tableExists(table.identifier());
  }

  /** To the metastore, a purge looks like any other drop. */
  private static void requireNoAdoptedFiles(ResolvedIdentifier table) {
    try {
      Table found = ((SparkCatalog) table.catalog()).loadTable(table.identifier());
      if (found.properties().containsKey("schema.name-mapping.default")) {
        throw new IllegalArgumentException(
            table.identifier() + " took in files that were there before it; drop it without PURGE");
      }
    } catch (NoSuchTableException gone) {
      // The drop will say so itself.
    }
  }

  private static void check(LogicalPlan name, TableSpecBase spec, Configuration conf) {
    Option<String> location = spec.location().orElse(() -> spec.properties().get("location"));
    if (location.isEmpty()
        || !(name instanceof ResolvedIdentifier table && table.catalog() instanceof SparkCatalog)) {
      return;
    }
    Path folder = new Path(location.get());
    try {
      for (FileStatus entry : folder.getFileSystem(conf).listStatus(folder)) {
        String file = entry.getPath().getName();
        if (!file.matches("data|metadata|[._].*")) {
          throw new IllegalArgumentException(
              OVER_FILES.formatted(table.identifier(), folder, file));
        }
      }
    } catch (IOException absentOrUnreachable) {
      // A catalog may reach storage that Hadoop cannot, and the metastore has the last word.
    }
  }
}
