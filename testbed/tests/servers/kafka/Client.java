import com.fasterxml.jackson.databind.ObjectMapper;
import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.time.Duration;
import java.util.*;
import java.util.concurrent.*;
import org.apache.kafka.clients.admin.*;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.*;
import org.apache.kafka.common.acl.*;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.resource.*;
import org.apache.kafka.common.serialization.*;

/** Kafka's own clients behind HTTP, so that the test shares no code with the plugin. */
public class Client {
    static final String WRITES = "writes";
    static final int PARTITIONS = 8;
    static final int MINIMUM = 2;
    static final ObjectMapper JSON = new ObjectMapper();
    /** The partitions that were ever seen with too few replicas in sync. */
    static final Set<Integer> dips = new ConcurrentSkipListSet<>();

    static String brokers;
    static Admin admin;
    static Producer<Integer, Integer> producer;

    /** The arguments are the port to serve on, and the brokers to ask first. */
    public static void main(String[] args) throws Exception {
        brokers = args[1];
        admin = Admin.create(settings(Map.of("default.api.timeout.ms", "4000")));
        var once = Map.of("acks", "all", "retries", "0", "enable.idempotence", "false", "linger.ms", "0",
            "delivery.timeout.ms", "2000", "max.block.ms", "2000");
        producer = new KafkaProducer<>(settings(once), new IntegerSerializer(), new IntegerSerializer());

        var server = HttpServer.create(new InetSocketAddress("127.0.0.1", Integer.parseInt(args[0])), 0);
        server.createContext("/", Client::serve);
        server.setExecutor(Executors.newCachedThreadPool());
        server.start();
        var watcher = Executors.newSingleThreadScheduledExecutor();
        watcher.scheduleWithFixedDelay(Client::watch, 0, 200, TimeUnit.MILLISECONDS);
    }

    static Map<String, Object> settings(Map<String, String> more) {
        var settings = new HashMap<String, Object>(more);
        settings.putAll(Map.of("bootstrap.servers", brokers, "request.timeout.ms", "2000"));
        return settings;
    }

    static void serve(HttpExchange exchange) throws IOException {
        var words = exchange.getRequestURI().getPath().split("/");
        int status = 200;
        Object answer;
        try {
            answer = switch (words[1]) {
                case "create" -> create(words[2], JSON.readValue(exchange.getRequestBody(), Integer[][].class));
                case "allow" -> allow(words[2], ResourceType.fromString(words[3]), AclOperation.fromString(words[4]));
                case "cordon" -> cordon(words[2], words[3].equals("all") ? "*" : "");
                case "write" -> write(Integer.parseInt(words[2]));
                case "stored" -> stored();
                case "replicas" -> describe(false);
                case "in-sync" -> describe(true);
                case "brokers" -> registered();
                case "voters" -> quorum().voters().stream().map(QuorumInfo.ReplicaState::replicaId).toList();
                case "leader" -> quorum().leaderId();
                case "dips" -> dips;
                default -> throw new IllegalArgumentException(words[1]);
            };
        } catch (Exception error) {
            status = 500;
            answer = error.toString();
        }
        var body = JSON.writeValueAsBytes(answer);
        exchange.sendResponseHeaders(status, body.length);
        exchange.getResponseBody().write(body);
        exchange.close();
    }

    static boolean create(String name, Integer[][] replicas) throws Exception {
        var assignment = new HashMap<Integer, List<Integer>>();
        for (var partition : replicas) {
            assignment.put(assignment.size(), List.of(partition));
        }
        if (!admin.listTopics().names().get().contains(name)) {
            var topic = new NewTopic(name, assignment).configs(Map.of("min.insync.replicas", "" + MINIMUM));
            admin.createTopics(List.of(topic)).all().get();
        }
        return true;
    }

    static boolean allow(String user, ResourceType type, AclOperation operation) throws Exception {
        var entry = new AccessControlEntry("User:" + user, "*", operation, AclPermissionType.ALLOW);
        var name = type == ResourceType.CLUSTER ? "kafka-cluster" : "*";
        var every = new ResourcePattern(type, name, PatternType.LITERAL);
        admin.createAcls(List.of(new AclBinding(every, entry))).all().get();
        return true;
    }

    static boolean cordon(String broker, String directories) throws Exception {
        var change = new AlterConfigOp(new ConfigEntry("cordoned.log.dirs", directories), AlterConfigOp.OpType.SET);
        var resource = new ConfigResource(ConfigResource.Type.BROKER, broker);
        admin.incrementalAlterConfigs(Map.of(resource, List.of(change))).all().get();
        return true;
    }

    static long write(int key) throws Exception {
        return producer.send(new ProducerRecord<>(WRITES, key % PARTITIONS, key, key)).get().offset();
    }

    static List<Integer> stored() {
        var keys = new ArrayList<Integer>();
        var settings = settings(Map.of("default.api.timeout.ms", "4000", "fetch.max.wait.ms", "50"));
        try (var consumer = new KafkaConsumer<>(settings, new IntegerDeserializer(), new IntegerDeserializer())) {
            var partitions = consumer.partitionsFor(WRITES).stream()
                .map(it -> new TopicPartition(WRITES, it.partition())).toList();
            consumer.assign(partitions);
            consumer.seekToBeginning(partitions);
            var ends = consumer.endOffsets(partitions);
            while (partitions.stream().anyMatch(it -> consumer.position(it) < ends.get(it))) {
                consumer.poll(Duration.ofMillis(100)).forEach(record -> keys.add(record.key()));
            }
        }
        return keys;
    }

    static Map<String, List<Integer>> describe(boolean inSync) throws Exception {
        var partitions = new TreeMap<String, List<Integer>>();
        for (var topic : admin.describeTopics(admin.listTopics().names().get()).allTopicNames().get().values()) {
            for (var partition : topic.partitions()) {
                var nodes = inSync ? partition.isr() : partition.replicas();
                partitions.put(topic.name() + "-" + partition.partition(), nodes.stream().map(Node::id).toList());
            }
        }
        return partitions;
    }

    static List<Integer> registered() throws Exception {
        var nodes = admin.describeCluster(new DescribeClusterOptions().includeFencedBrokers(true)).nodes().get();
        return nodes.stream().map(Node::id).toList();
    }

    static QuorumInfo quorum() throws Exception {
        return admin.describeMetadataQuorum().quorumInfo().get();
    }

    static void watch() {
        try {
            var topic = admin.describeTopics(List.of(WRITES)).allTopicNames().get().get(WRITES);
            topic.partitions().stream().filter(it -> it.isr().size() < MINIMUM).forEach(it -> dips.add(it.partition()));
        } catch (Exception error) {
            // The topic is not made yet, or the broker that was asked has stopped.
        }
    }
}
