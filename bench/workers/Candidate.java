import java.io.*;
import java.util.*;
import org.apache.curator.framework.*;
import org.apache.curator.framework.recipes.leader.*;
import org.apache.curator.retry.ExponentialBackoffRetry;

/**
 * Arguments: the store's URL and the ttl in milliseconds. Reads "join NAME" and "leave NAME", with a session for each
 * NAME. Echoes each when it is done, with the time at which it began, and prints "granted NAME TIME".
 */
public class Candidate {
  static double hostMs() {
    return System.nanoTime() / 1e6;
  }

  public static void main(String[] args) throws Exception {
    String host = args[0].replace("zookeeper://", "");
    int ttlMs = Integer.parseInt(args[1]);
    Map<String, List<Closeable>> open = new HashMap<>();
    BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
    for (String line; (line = input.readLine()) != null; ) {
      String election = line.split(" ")[1];
      double startedAt = hostMs();
      if (line.startsWith("join")) {
        CuratorFramework client =
            CuratorFrameworkFactory.newClient(host, ttlMs, ttlMs, new ExponentialBackoffRetry(1000, 3));
        client.start();
        client.blockUntilConnected();
        LeaderLatch latch = new LeaderLatch(client, "/" + election);
        latch.addListener(new LeaderLatchListener() {
          public void isLeader() {
            double at = hostMs();
            System.out.println("granted " + election + " " + at);
          }

          public void notLeader() {}
        });
        latch.start();
        while (latch.getOurPath() == null) Thread.sleep(1);
        open.put(election, List.of(latch, client));
      } else {
        for (Closeable part : open.remove(election)) part.close();
      }
      System.out.println(line + " " + startedAt);
    }
    System.exit(0);
  }
}
