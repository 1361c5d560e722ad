package lakehouse.metastore;

import java.util.List;
import org.apache.hadoop.hive.metastore.api.ColumnStatisticsData;
import org.apache.hadoop.hive.metastore.api.ColumnStatisticsObj;
import org.apache.hadoop.hive.metastore.api.LongColumnStatsData;
import org.apache.hadoop.hive.metastore.api.TimestampColumnStatsData;

/**
 * Trino stores the statistics of a timestamp as those of a number, and cannot read the form in
 * which Hive 4 gives them back (trinodb/trino#24988). Remove this with a Trino that can.
 */
final class Statistics {
  private Statistics() {}

  static void spellForTrino(List<ColumnStatisticsObj> columns) {
    for (ColumnStatisticsObj column : columns) {
      if (column.getStatsData().isSetTimestampStats()) {
        TimestampColumnStatsData times = column.getStatsData().getTimestampStats();
        LongColumnStatsData counts =
            new LongColumnStatsData(times.getNumNulls(), times.getNumDVs());
        column.setStatsData(ColumnStatisticsData.longStats(counts));
      }
    }
  }
}
