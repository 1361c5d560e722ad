import java.net.InetAddress;
import java.util.List;
import java.util.TreeSet;
import org.apache.spark.BarrierTaskContext;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.api.java.JavaSparkContext;
import scala.reflect.ClassTag$;

/** Runs two tasks at the same moment, and prints where they ran. */
public class Hosts {
  interface Task extends scala.Function1<scala.collection.Iterator<Integer>, scala.collection.Iterator<String>>, java.io.Serializable {}

  public static void main(String[] arguments) {
    try (JavaSparkContext spark = new JavaSparkContext()) {
      scala.reflect.ClassTag<String> text = ClassTag$.MODULE$.apply(String.class);
      Task task = ignored -> {
        BarrierTaskContext.get().barrier();
        return scala.collection.Iterator$.MODULE$.single(System.getenv().getOrDefault("HOSTNAME", InetAddress.getLoopbackAddress().getHostName()));
      };
      var hosts = JavaRDD.fromRDD(spark.parallelize(List.of(1, 2), 2).rdd().barrier().mapPartitions(task, false, text), text);
      System.out.println(arguments[0] + " on " + new TreeSet<>(hosts.collect()).size() + " hosts");
    }
  }
}
