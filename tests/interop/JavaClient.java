import static java.nio.charset.StandardCharsets.UTF_8;

import com.rabbitmq.client.Channel;
import com.rabbitmq.client.Connection;
import com.rabbitmq.client.ConnectionFactory;
import com.rabbitmq.client.DeliverCallback;
import java.util.Scanner;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;

/** A publisher or a worker, using RabbitMQ's Java client. It behaves as pika_client.py does. */
public final class JavaClient {
    private static void publish(Channel channel, String queue, int first, int count)
            throws Exception {
        channel.confirmSelect();
        for (int number = first; number < first + count; number++) {
            channel.basicPublish("", queue, null, Integer.toString(number).getBytes(UTF_8));
        }
        channel.waitForConfirmsOrDie();
    }

    private static void consume(Channel channel, String queue, boolean autoAck, int prefetch)
            throws Exception {
        BlockingQueue<Long> unacked = new LinkedBlockingQueue<>();
        DeliverCallback onDelivery = (consumerTag, delivery) -> {
            String flag = delivery.getEnvelope().isRedeliver() ? "redelivered" : "fresh";
            unacked.add(delivery.getEnvelope().getDeliveryTag());
            System.out.println(new String(delivery.getBody(), UTF_8) + " " + flag);
        };

        if (prefetch > 0) {
            channel.basicQos(prefetch);
        }
        channel.basicConsume(queue, autoAck, onDelivery, consumerTag -> { });
        System.out.println("consuming");
        for (Scanner input = new Scanner(System.in); input.hasNextInt();) {
            for (int left = input.nextInt(); left > 0; left--) {
                channel.basicAck(unacked.take(), false);
            }
        }
    }

    public static void main(String[] arguments) throws Exception {
        ConnectionFactory factory = new ConnectionFactory();
        factory.setHost(arguments[0]);
        factory.setPort(Integer.parseInt(arguments[1]));
        // Reconnecting would hide a broker that drops the connection.
        factory.setAutomaticRecoveryEnabled(false);

        String queue = arguments[2];
        int last = Integer.parseInt(arguments[5]);
        try (Connection connection = factory.newConnection()) {
            Channel channel = connection.createChannel();
            channel.queueDeclare(queue, false, false, false, null);
            if (arguments[3].equals("publish")) {
                publish(channel, queue, Integer.parseInt(arguments[4]), last);
            } else {
                consume(channel, queue, arguments[4].equals("auto"), last);
            }
        }
    }
}
