import java.util.List;
import java.util.Set;
import org.apache.spark.SparkEnv;
import org.apache.spark.api.java.JavaSparkContext;

/** Runs two tasks, and prints how many executors they ran on. */
public class Hosts {
  public static void main(String[] arguments) {
    try (JavaSparkContext spark = new JavaSparkContext()) {
      List<String> ids =
          spark.parallelize(List.of(1, 2), 2).map(ignored -> SparkEnv.get().executorId()).collect();
      System.out.println(arguments[0] + " on " + Set.copyOf(ids).size() + " hosts");
    }
  }
}
