import java.nio.file.*;
import org.apache.curator.framework.*;
import org.apache.curator.framework.recipes.leader.*;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.retry.RetryForever;

/** Takes turns for ever. Arguments: host, path, recipe, folder. With `stay-java` there, it holds until killed. */
public class CuratorPeer {
  static void turn(Path folder) throws Exception {
    Files.writeString(folder.resolve("log"), "+java\n", StandardOpenOption.APPEND);
    Thread.sleep(30);
    if (Files.exists(folder.resolve("stay-java"))) {
      Files.writeString(folder.resolve("log"), "=java\n", StandardOpenOption.APPEND);
      Thread.sleep(600_000);
    }
    Files.writeString(folder.resolve("log"), "-java\n", StandardOpenOption.APPEND);
  }

  public static void main(String[] args) throws Exception {
    String path = args[1];
    Path folder = Path.of(args[3]);
    CuratorFramework client = CuratorFrameworkFactory.newClient(args[0], 4000, 4000, new RetryForever(100));
    client.start();
    if (args[2].equals("selector")) {
      LeaderSelector selector = new LeaderSelector(client, path, new LeaderSelectorListenerAdapter() {
        public void takeLeadership(CuratorFramework ignored) throws Exception {
          turn(folder);
        }
      });
      selector.setId("java");
      selector.autoRequeue();
      selector.start();
      Thread.sleep(Long.MAX_VALUE);
    }
    while (args[2].equals("latch")) {
      try (LeaderLatch latch = new LeaderLatch(client, path, "java")) {
        latch.start();
        latch.await();
        turn(folder);
      }
    }
    InterProcessMutex mutex = new InterProcessMutex(client, path);
    while (true) {
      mutex.acquire();
      turn(folder);
      mutex.release();
    }
  }
}
