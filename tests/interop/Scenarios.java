import static java.nio.charset.StandardCharsets.UTF_8;

import com.rabbitmq.client.AMQP.BasicProperties;
import com.rabbitmq.client.Channel;
import com.rabbitmq.client.Connection;
import com.rabbitmq.client.ConnectionFactory;
import com.rabbitmq.client.Delivery;
import com.rabbitmq.client.GetResponse;
import com.rabbitmq.client.Return;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;

/** The scenarios in README.md, with RabbitMQ's Java client: HOST PORT SCENARIO... */
public final class Scenarios {
    private static final String REPLY_TO = "amq.rabbitmq.reply-to";
    private static final int CAPACITY = 1000;
    private static final List<String> KEYS = List.of("quick.orange.fox", "quick.orange",
            "lazy.orange.cat", "lazy", "quick.orange.old.fox", "lazy.old.dog", "lazybones");

    private static void expect(String what, Object got, Object wanted) {
        if (!wanted.equals(got)) {
            throw new AssertionError(what + ": expected " + wanted + ", got " + got);
        }
    }

    private static String text(byte[] body) {
        return new String(body, UTF_8);
    }

    private static Channel confirming(Connection connection) throws Exception {
        Channel channel = connection.createChannel();
        channel.confirmSelect();
        return channel;
    }

    private static BlockingQueue<Delivery> consume(Channel channel, String queue, boolean autoAck)
            throws Exception {
        BlockingQueue<Delivery> inbox = new LinkedBlockingQueue<>();
        channel.basicConsume(queue, autoAck, (tag, delivery) -> inbox.add(delivery), tag -> { });
        return inbox;
    }

    private static long take(BlockingQueue<Delivery> inbox, String body, boolean redelivered)
            throws Exception {
        Delivery delivery = inbox.take();
        expect("delivery", text(delivery.getBody()), body);
        expect("redelivered", delivery.getEnvelope().isRedeliver(), redelivered);
        return delivery.getEnvelope().getDeliveryTag();
    }

    private static List<String> drain(Channel channel, String queue) throws Exception {
        List<String> keys = new ArrayList<>();
        for (GetResponse got; (got = channel.basicGet(queue, true)) != null;) {
            keys.add(got.getEnvelope().getRoutingKey());
        }
        return keys;
    }

    private static void work(Connection connection) throws Exception {
        Channel channel = confirming(connection);
        String queue = channel.queueDeclare("", false, true, false, null).getQueue();
        for (String body : List.of("1", "2", "3", "4", "5")) {
            channel.basicPublish("", queue, null, body.getBytes(UTF_8));
        }
        channel.waitForConfirmsOrDie();
        try (Channel worker = connection.createChannel()) {
            worker.basicQos(2);
            BlockingQueue<Delivery> inbox = consume(worker, queue, false);
            long first = take(inbox, "1", false);
            long second = take(inbox, "2", false);
            expect("ready beyond the prefetch", channel.messageCount(queue), 3L);
            worker.basicNack(first, false, true);
            worker.basicAck(take(inbox, "1", true), false);
            for (String body : List.of("3", "4", "5")) {
                worker.basicAck(take(inbox, body, false), false);
            }
            worker.basicAck(second, false);
        }
        expect("ready at the end", channel.messageCount(queue), 0L);
    }

    private static void topic(Connection connection) throws Exception {
        Channel channel = confirming(connection);
        String star = channel.queueDeclare().getQueue();
        String hash = channel.queueDeclare().getQueue();
        channel.exchangeDeclare("animals", "topic", false, true, null);
        channel.queueBind(star, "animals", "*.orange.*");
        channel.queueBind(hash, "animals", "lazy.#");
        for (String key : KEYS) {
            channel.basicPublish("animals", key, null, new byte[0]);
        }
        channel.waitForConfirmsOrDie();
        expect("*.orange.*", drain(channel, star), List.of("quick.orange.fox", "lazy.orange.cat"));
        expect("lazy.#", drain(channel, hash), List.of("lazy.orange.cat", "lazy", "lazy.old.dog"));
    }

    private static void rpc(Connection connection, Connection peer) throws Exception {
        Channel client = connection.createChannel();
        Channel server = peer.createChannel();
        String queue = server.queueDeclare().getQueue();
        BlockingQueue<Delivery> requests = consume(server, queue, true);
        BlockingQueue<Delivery> replies = consume(client, REPLY_TO, true);
        for (String call : List.of("a", "b", "c")) {
            BasicProperties asking = new BasicProperties.Builder()
                    .replyTo(REPLY_TO).correlationId("id-" + call).build();
            client.basicPublish("", queue, asking, call.getBytes(UTF_8));

            Delivery request = requests.take();
            BasicProperties answering = new BasicProperties.Builder()
                    .correlationId(request.getProperties().getCorrelationId()).build();
            server.basicPublish("", request.getProperties().getReplyTo(), answering,
                    ("re " + text(request.getBody())).getBytes(UTF_8));

            Delivery reply = replies.take();
            expect("correlation id", reply.getProperties().getCorrelationId(), "id-" + call);
            expect("reply", text(reply.getBody()), "re " + call);
        }
    }

    private static void confirms(Connection connection) throws Exception {
        Channel channel = confirming(connection);
        String queue = channel.queueDeclare("", false, true, false,
                Map.of("x-max-length", CAPACITY, "x-overflow", "reject-publish")).getQueue();
        for (int count = 0; count < CAPACITY; count++) {
            channel.basicPublish("", queue, null, "fits".getBytes(UTF_8));
        }
        expect("acked while there is room", channel.waitForConfirms(), true);
        channel.basicPublish("", queue, null, "overflows".getBytes(UTF_8));
        expect("acked when full", channel.waitForConfirms(), false);
        expect("ready", channel.messageCount(queue), (long) CAPACITY);

        BlockingQueue<Return> returns = new LinkedBlockingQueue<>();
        channel.addReturnListener(returns::add);
        channel.basicPublish("", "nowhere", true, null, "lost".getBytes(UTF_8));
        expect("acked when unroutable", channel.waitForConfirms(), true);
        Return returned = returns.remove();
        expect("return", returned.getReplyCode() + " " + text(returned.getBody()), "312 lost");
    }

    public static void main(String[] arguments) throws Exception {
        ConnectionFactory factory = new ConnectionFactory();
        factory.setHost(arguments[0]);
        factory.setPort(Integer.parseInt(arguments[1]));
        // Reconnecting would hide a broker that drops the connection.
        factory.setAutomaticRecoveryEnabled(false);

        try (Connection connection = factory.newConnection();
                Connection peer = factory.newConnection()) {
            for (String name : List.of(arguments).subList(2, arguments.length)) {
                switch (name) {
                    case "work" -> work(connection);
                    case "topic" -> topic(connection);
                    case "rpc" -> rpc(connection, peer);
                    case "confirms" -> confirms(connection);
                    default -> throw new IllegalArgumentException("no scenario " + name);
                }
                System.out.println(name + " passed");
            }
        }
    }
}
