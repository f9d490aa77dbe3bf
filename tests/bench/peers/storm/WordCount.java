import java.io.File;
import java.net.InetSocketAddress;
import java.nio.file.Files;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.storm.Config;
import org.apache.storm.LocalCluster;
import org.apache.storm.shade.org.apache.zookeeper.server.ServerCnxnFactory;
import org.apache.storm.shade.org.apache.zookeeper.server.ZooKeeperServer;
import org.apache.storm.spout.SpoutOutputCollector;
import org.apache.storm.task.TopologyContext;
import org.apache.storm.topology.BasicOutputCollector;
import org.apache.storm.topology.OutputFieldsDeclarer;
import org.apache.storm.topology.TopologyBuilder;
import org.apache.storm.topology.base.BaseBasicBolt;
import org.apache.storm.topology.base.BaseRichSpout;
import org.apache.storm.tuple.Fields;
import org.apache.storm.tuple.Tuple;
import org.apache.storm.tuple.Values;
import org.apache.storm.utils.TupleUtils;

/**
 * Usage: WordCount TEXT PASSES. Acked, in one worker, so nothing is serialised. In Storm's favour,
 * counts live in a plain map that a crash would lose, and the counter tallies its own results.
 */
public class WordCount {
    static class Lines extends BaseRichSpout {
        private SpoutOutputCollector out;
        private long next;

        public void open(Map<String, Object> config, TopologyContext context, SpoutOutputCollector out) { this.out = out; }

        public void nextTuple() {
            if (next == (long) Tally.lines.size() * Tally.passes) {
                // With batching on, the last part of a batch was seen to stay behind; blank lines push it through.
                out.emit(new Values(""));
                return;
            }
            out.emit(new Values(Tally.lines.get((int) (next % Tally.lines.size()))), next);
            next++;
        }

        public void declareOutputFields(OutputFieldsDeclarer fields) { fields.declare(new Fields("line")); }
    }

    static class Split extends BaseBasicBolt {
        public void execute(Tuple tuple, BasicOutputCollector out) {
            Tally.split(tuple.getString(0), word -> out.emit(new Values(word)));
        }

        public void declareOutputFields(OutputFieldsDeclarer fields) { fields.declare(new Fields("word")); }
    }

    static class Count extends BaseBasicBolt {
        private transient Map<String, long[]> counts;
        private transient Tally.Share share;

        public void prepare(Map<String, Object> config, TopologyContext context) {
            counts = new HashMap<>();
            share = new Tally.Share();
        }

        public void execute(Tuple tuple, BasicOutputCollector out) {
            if (TupleUtils.isTick(tuple)) share.flush();
            else share.add(++counts.computeIfAbsent(tuple.getString(0), word -> new long[1])[0]);
        }

        public Map<String, Object> getComponentConfiguration() { return Map.of(Config.TOPOLOGY_TICK_TUPLE_FREQ_SECS, 1); }

        public void declareOutputFields(OutputFieldsDeclarer fields) {}
    }

    /** Brings its own ZooKeeper, because the one that LocalCluster starts listens on every interface. */
    static LocalCluster startCluster() throws Exception {
        File data = Files.createTempDirectory("zookeeper").toFile();
        var zookeeper = ServerCnxnFactory.createFactory(new InetSocketAddress("127.0.0.1", 0), 0);
        zookeeper.startup(new ZooKeeperServer(data, data, 2000));
        return new LocalCluster.Builder()
            .withDaemonConf(Config.STORM_ZOOKEEPER_SERVERS, List.of("127.0.0.1"))
            .withDaemonConf(Config.STORM_ZOOKEEPER_PORT, zookeeper.getLocalPort())
            .build();
    }

    public static void main(String[] args) throws Exception {
        // Storm's threads would otherwise keep a failed run alive.
        Thread.currentThread().setUncaughtExceptionHandler((thread, error) -> {
            error.printStackTrace();
            Runtime.getRuntime().halt(1);
        });
        Tally.load(args[0], args[1]);
        // A splitter and a counter for every two cores, so that the busy threads do not outnumber them.
        int tasks = Math.max(1, Runtime.getRuntime().availableProcessors() / 2);
        TopologyBuilder topology = new TopologyBuilder();
        topology.setSpout("lines", new Lines());
        topology.setBolt("split", new Split(), tasks).localOrShuffleGrouping("lines");
        topology.setBolt("count", new Count(), tasks).fieldsGrouping("split", new Fields("word"));

        Config config = new Config();
        config.setNumAckers(tasks);
        config.setMessageTimeoutSecs(300);
        config.put(Config.TOPOLOGY_PRODUCER_BATCH_SIZE, 500);
        config.put(Config.TOPOLOGY_EXECUTOR_RECEIVE_BUFFER_SIZE, 50000);
        config.put(Config.TOPOLOGY_DISABLE_LOADAWARE_MESSAGING, true);
        config.put(Config.TOPOLOGY_STATS_SAMPLE_RATE, 0.0005);
        config.put(Config.TOPOLOGY_SPOUT_RECVQ_SKIPS, 8);
        config.setMaxSpoutPending(2000 * tasks);
        startCluster().submitTopology("wordcount", config, topology.createTopology());
        Tally.await();
        Tally.report();
        Runtime.getRuntime().halt(0);
    }
}
