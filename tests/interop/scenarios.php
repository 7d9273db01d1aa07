<?php
// The scenarios in README.md, with php-amqplib: HOST PORT SCENARIO...

declare(strict_types=1);

require 'PhpAmqpLib/autoload.php';

use PhpAmqpLib\Channel\AMQPChannel;
use PhpAmqpLib\Connection\AMQPStreamConnection;
use PhpAmqpLib\Message\AMQPMessage;
use PhpAmqpLib\Wire\AMQPTable;

const REPLY_TO = 'amq.rabbitmq.reply-to';
const CAPACITY = 1000;
const KEYS = ['quick.orange.fox', 'quick.orange', 'lazy.orange.cat', 'lazy',
    'quick.orange.old.fox', 'lazy.old.dog', 'lazybones'];

function expect(string $what, mixed $got, mixed $wanted): void
{
    if ($got !== $wanted) {
        throw new RuntimeException(
            "$what: expected " . json_encode($wanted) . ', got ' . json_encode($got)
        );
    }
}

function confirming(AMQPStreamConnection $connection): AMQPChannel
{
    $channel = $connection->channel();
    $channel->confirm_select();
    return $channel;
}

/** Waits for every outstanding confirm, and counts the acks, nacks and returns. */
function outcomes(AMQPChannel $channel): array
{
    $seen = [];
    $channel->set_ack_handler(function () use (&$seen) {
        $seen[] = 'ack';
    });
    $channel->set_nack_handler(function () use (&$seen) {
        $seen[] = 'nack';
    });
    $channel->set_return_listener(function ($code, $text, $exchange, $key, $message) use (&$seen) {
        $seen[] = "return $code {$message->getBody()}";
    });
    $channel->wait_for_pending_acks_returns();
    return array_count_values($seen);
}

function declareQueue(AMQPChannel $channel, array $arguments = []): string
{
    $table = new AMQPTable($arguments);
    return $channel->queue_declare(exclusive: true, auto_delete: false, arguments: $table)[0];
}

function ready(AMQPChannel $channel, string $queue): int
{
    return $channel->queue_declare($queue, passive: true)[1];
}

/** Returns a function that waits for the next delivery. */
function consume(AMQPChannel $channel, string $queue, bool $autoAck): Closure
{
    $inbox = new SplQueue();
    $channel->basic_consume($queue, no_ack: $autoAck, callback: $inbox->enqueue(...));
    return function () use ($channel, $inbox): AMQPMessage {
        while ($inbox->isEmpty()) {
            $channel->wait();
        }
        return $inbox->dequeue();
    };
}

function drain(AMQPChannel $channel, string $queue): array
{
    $keys = [];
    while ($message = $channel->basic_get($queue, no_ack: true)) {
        $keys[] = $message->getRoutingKey();
    }
    return $keys;
}

function work(AMQPStreamConnection $connection): void
{
    $channel = confirming($connection);
    $queue = declareQueue($channel);
    foreach (['1', '2', '3', '4', '5'] as $body) {
        $channel->basic_publish(new AMQPMessage($body), '', $queue);
    }
    expect('confirms', outcomes($channel), ['ack' => 5]);
    $worker = $connection->channel();
    $worker->basic_qos(0, 2, false);
    $receive = consume($worker, $queue, autoAck: false);
    $take = function (string $body, bool $redelivered = false) use ($receive): AMQPMessage {
        $message = $receive();
        expect('delivery', [$message->getBody(), $message->isRedelivered()], [$body, $redelivered]);
        return $message;
    };

    [$first, $second] = [$take('1'), $take('2')];
    expect('ready beyond the prefetch', ready($channel, $queue), 3);
    $first->nack(requeue: true);
    $take('1', redelivered: true)->ack();
    foreach (['3', '4', '5'] as $body) {
        $take($body)->ack();
    }
    $second->ack();
    $worker->close();
    expect('ready at the end', ready($channel, $queue), 0);
}

function topic(AMQPStreamConnection $connection): void
{
    $channel = confirming($connection);
    [$star, $hash] = [declareQueue($channel), declareQueue($channel)];
    $channel->exchange_declare('animals', 'topic', auto_delete: true);
    $channel->queue_bind($star, 'animals', '*.orange.*');
    $channel->queue_bind($hash, 'animals', 'lazy.#');
    foreach (KEYS as $key) {
        $channel->basic_publish(new AMQPMessage(''), 'animals', $key);
    }
    expect('confirms', outcomes($channel), ['ack' => count(KEYS)]);
    expect('*.orange.*', drain($channel, $star), ['quick.orange.fox', 'lazy.orange.cat']);
    expect('lazy.#', drain($channel, $hash), ['lazy.orange.cat', 'lazy', 'lazy.old.dog']);
}

function rpc(AMQPStreamConnection $connection, AMQPStreamConnection $peer): void
{
    [$client, $server] = [$connection->channel(), $peer->channel()];
    $queue = declareQueue($server);
    $nextRequest = consume($server, $queue, autoAck: true);
    $nextReply = consume($client, REPLY_TO, autoAck: true);
    foreach (['a', 'b', 'c'] as $call) {
        $properties = ['reply_to' => REPLY_TO, 'correlation_id' => "id-$call"];
        $client->basic_publish(new AMQPMessage($call, $properties), '', $queue);

        $request = $nextRequest();
        $properties = ['correlation_id' => $request->get('correlation_id')];
        $answer = new AMQPMessage("re {$request->getBody()}", $properties);
        $server->basic_publish($answer, '', $request->get('reply_to'));

        $reply = $nextReply();
        expect('correlation id', $reply->get('correlation_id'), "id-$call");
        expect('reply', $reply->getBody(), "re $call");
    }
}

function confirms(AMQPStreamConnection $connection): void
{
    $channel = confirming($connection);
    $queue = declareQueue($channel, ['x-max-length' => CAPACITY, 'x-overflow' => 'reject-publish']);
    for ($count = 0; $count < CAPACITY; $count++) {
        $channel->basic_publish(new AMQPMessage('fits'), '', $queue);
    }
    expect('while there is room', outcomes($channel), ['ack' => CAPACITY]);
    $channel->basic_publish(new AMQPMessage('overflows'), '', $queue);
    expect('when full', outcomes($channel), ['nack' => 1]);
    expect('ready', ready($channel, $queue), CAPACITY);
    $channel->basic_publish(new AMQPMessage('lost'), '', 'nowhere', mandatory: true);
    expect('when unroutable', outcomes($channel), ['return 312 lost' => 1, 'ack' => 1]);
}

// The library's own timeouts are 3 seconds, which a busy machine can exceed.
$connect = fn () => new AMQPStreamConnection(
    $argv[1],
    (int) $argv[2],
    'guest',
    'guest',
    connection_timeout: 60.0,
    read_write_timeout: 60.0
);
[$connection, $peer] = [$connect(), $connect()];
foreach (array_slice($argv, 3) as $name) {
    match ($name) {
        'work' => work($connection),
        'topic' => topic($connection),
        'rpc' => rpc($connection, $peer),
        'confirms' => confirms($connection),
    };
    echo "$name passed\n";
}
$peer->close();
$connection->close();
