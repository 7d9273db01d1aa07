# The scenarios in README.md, with AnyEvent::RabbitMQ: HOST PORT SCENARIO...

use v5.36;

use AnyEvent;
use AnyEvent::RabbitMQ;

my $REPLY_TO = 'amq.rabbitmq.reply-to';
my $CAPACITY = 1000;
my @KEYS     = qw(quick.orange.fox quick.orange lazy.orange.cat lazy quick.orange.old.fox
  lazy.old.dog lazybones);

# This exits, because the event loop and the library both catch a die in a callback.
sub fail ($why) {
    $why = $why->method_frame->reply_text if $why isa Net::AMQP::Frame::Method;
    say {*STDERR} $why;
    exit 1;
}

sub expect ($what, $got, $wanted) {
    fail("$what: expected '$wanted', got '$got'") if $got ne $wanted;
    return;
}

# Waits for the answer to one of the library's methods. A later failure does not count, because the
# library reports the hang-up that follows an orderly close as a failure to connect.
sub call ($object, $method, %arguments) {
    my $answer = AnyEvent->condvar;
    my $refuse = sub (@why) { fail("$method: @why") if !$answer->ready };
    $object->$method(%arguments, on_success => $answer, on_failure => $refuse);
    return scalar $answer->recv;
}

sub confirming ($connection) {
    my $channel = call($connection, 'open_channel');
    call($channel, 'confirm');
    return $channel;
}

# Returns a condition variable that gets 'ack' or 'nack'.
sub publish ($channel, %arguments) {
    my $confirm = AnyEvent->condvar;
    $channel->publish(
        %arguments,
        on_ack  => sub (@) { $confirm->send('ack') },
        on_nack => sub (@) { $confirm->send('nack') },
    );
    return $confirm;
}

sub expect_acks (@confirms) {
    expect('confirm', $_->recv, 'ack') for @confirms;
    return;
}

sub declare ($channel, %arguments) {
    return call($channel, 'declare_queue', exclusive => 1, arguments => \%arguments)
      ->method_frame->queue;
}

sub ready ($channel, $queue) {
    return call($channel, 'declare_queue', queue => $queue, passive => 1)
      ->method_frame->message_count;
}

# Returns a function that waits for the next method, properties and body.
sub consume ($channel, $queue, %options) {
    my (@inbox, $arrival);
    my $accept = sub ($message) {
        push @inbox, $message;
        $arrival->send if $arrival;
    };
    call($channel, 'consume', queue => $queue, on_consume => $accept, %options);
    return sub () {
        ($arrival = AnyEvent->condvar)->recv if !@inbox;
        my $message = shift @inbox;
        return $message->{deliver}->method_frame, $message->{header}, $message->{body}->payload;
    };
}

sub drain ($channel, $queue) {
    my @keys;
    while (my $found = call($channel, 'get', queue => $queue)->{ok}) {
        push @keys, $found->method_frame->routing_key;
    }
    return "@keys";
}

sub work ($connection, $) {
    my $channel = confirming($connection);
    my $worker  = call($connection, 'open_channel');
    my $queue   = declare($channel);
    expect_acks(map { publish($channel, routing_key => $queue, body => $_) } 1 .. 5);
    call($worker, 'qos', prefetch_count => 2);
    my $receive = consume($worker, $queue, no_ack => 0);
    my $take    = sub ($wanted, $flag = 'fresh') {
        my ($method, undef, $body) = $receive->();
        expect('delivery', "$body " . ($method->redelivered ? 'again' : 'fresh'), "$wanted $flag");
        return $method->delivery_tag;
    };
    my ($first, $second) = map { $take->($_) } 1, 2;
    expect('ready beyond the prefetch', ready($channel, $queue), 3);

    # The library has no basic.nack.
    $worker->reject(delivery_tag => $first, requeue => 1);
    $worker->ack(delivery_tag => $take->(1, 'again'));
    $worker->ack(delivery_tag => $take->($_)) for 3 .. 5;
    $worker->ack(delivery_tag => $second);
    call($worker, 'close');
    expect('ready at the end', ready($channel, $queue), 0);
    return;
}

sub topic ($connection, $) {
    my $channel = confirming($connection);
    my ($star, $hash) = (declare($channel), declare($channel));
    my @animals = (exchange => 'animals');
    call($channel, 'declare_exchange', @animals, type => 'topic', auto_delete => 1);
    call($channel, 'bind_queue', @animals, queue => $star, routing_key => '*.orange.*');
    call($channel, 'bind_queue', @animals, queue => $hash, routing_key => 'lazy.#');
    expect_acks(map { publish($channel, @animals, routing_key => $_) } @KEYS);
    expect('*.orange.*', drain($channel, $star), 'quick.orange.fox lazy.orange.cat');
    expect('lazy.#',     drain($channel, $hash), 'lazy.orange.cat lazy lazy.old.dog');
    return;
}

sub rpc ($connection, $peer) {
    my ($client, $server) = map { call($_, 'open_channel') } $connection, $peer;
    my $queue        = declare($server);
    my $next_request = consume($server, $queue,    no_ack => 1);
    my $next_reply   = consume($client, $REPLY_TO, no_ack => 1);
    for my $call (qw(a b c)) {
        $client->publish(
            routing_key => $queue,
            body        => $call,
            header      => { reply_to => $REPLY_TO, correlation_id => "id-$call" },
        );
        my (undef, $request, $question) = $next_request->();
        $server->publish(
            routing_key => $request->reply_to,
            body        => "re $question",
            header      => { correlation_id => $request->correlation_id },
        );
        my (undef, $reply, $answer) = $next_reply->();
        expect('reply', $reply->correlation_id . " $answer", "id-$call re $call");
    }
    return;
}

sub confirms ($connection, $) {
    my $channel = confirming($connection);
    my $queue   = declare($channel, 'x-max-length' => $CAPACITY, 'x-overflow' => 'reject-publish');
    expect_acks(map { publish($channel, routing_key => $queue, body => 'fits') } 1 .. $CAPACITY);
    expect('when full', publish($channel, routing_key => $queue, body => 'over')->recv, 'nack');
    expect('ready', ready($channel, $queue), $CAPACITY);

    # The library finds this callback by a header of the returned message, and gives it no body.
    my @codes;
    my $note = sub ($frame) { push @codes, $frame->method_frame->reply_code };
    expect_acks(
        publish($channel, routing_key => 'nowhere', body => 'lost', mandatory => 1,
            on_return => $note));
    expect('returns before the ack', "@codes", 312);
    return;
}

my ($host, $port, @names) = @ARGV;
my %scenarios = (work => \&work, topic => \&topic, rpc => \&rpc, confirms => \&confirms);
my @connections = map {
    call(
        AnyEvent::RabbitMQ->new->load_xml_spec, 'connect',
        host            => $host,
        port            => $port,
        vhost           => '/',
        user            => 'guest',
        pass            => 'guest',
        on_close        => \&fail,
        on_read_failure => \&fail,
    )
} 1 .. 2;
for my $name (@names) {
    $scenarios{$name}->(@connections);
    say "$name passed";
}
call($_, 'close') for @connections;
