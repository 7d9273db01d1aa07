import static java.nio.charset.StandardCharsets.UTF_8;

import com.rabbitmq.client.Channel;
import com.rabbitmq.client.Connection;
import com.rabbitmq.client.ConnectionFactory;
import com.rabbitmq.client.MessageProperties;
import com.rabbitmq.client.Recoverable;
import com.rabbitmq.client.RecoveryListener;
import java.util.Scanner;

/**
 * RabbitMQ's Java client with its default settings, which include automatic recovery. It publishes
 * each line of its input to the durable queue "work" and to a queue of its own, and prints what it
 * gets from them. It acks nothing.
 */
public final class RecoveringClient {
    private static void consume(Channel channel, String queue, String label) throws Exception {
        channel.queueBind(queue, "amq.fanout", "");
        channel.basicConsume(queue, false, (consumerTag, delivery) -> {
            String flag = delivery.getEnvelope().isRedeliver() ? "redelivered" : "fresh";
            System.out.println(label + ": " + new String(delivery.getBody(), UTF_8) + " " + flag);
        }, consumerTag -> { });
    }

    private static void reportRecovery(Recoverable connection) {
        connection.addRecoveryListener(new RecoveryListener() {
            @Override
            public void handleRecoveryStarted(Recoverable recoverable) { }

            @Override
            public void handleRecovery(Recoverable recoverable) {
                System.out.println("recovered");
            }
        });
    }

    public static void main(String[] arguments) throws Exception {
        ConnectionFactory factory = new ConnectionFactory();
        factory.setHost(arguments[0]);
        factory.setPort(Integer.parseInt(arguments[1]));

        try (Connection connection = factory.newConnection()) {
            reportRecovery((Recoverable) connection);
            Channel channel = connection.createChannel();
            channel.confirmSelect();
            consume(channel, channel.queueDeclare("work", true, false, false, null).getQueue(),
                    "work");
            consume(channel, channel.queueDeclare().getQueue(), "own");
            for (Scanner input = new Scanner(System.in); input.hasNextLine();) {
                String line = input.nextLine();
                channel.basicPublish("amq.fanout", "", MessageProperties.PERSISTENT_BASIC,
                        line.getBytes(UTF_8));
                channel.waitForConfirmsOrDie();
                System.out.println("confirmed " + line);
            }
        }
    }
}
