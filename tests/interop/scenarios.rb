# frozen_string_literal: true

# The scenarios in README.md, with Bunny: HOST PORT SCENARIO...

require 'bunny'

REPLY_TO = 'amq.rabbitmq.reply-to'
CAPACITY = 1000
KEYS = %w[quick.orange.fox quick.orange lazy.orange.cat lazy quick.orange.old.fox lazy.old.dog
          lazybones].freeze

def expect(what, got, wanted)
  abort "#{what}: expected #{wanted.inspect}, got #{got.inspect}" unless got == wanted
end

def confirming(connection)
  connection.create_channel.tap(&:confirm_select)
end

# Returns a thread-safe queue of [delivery info, properties, body].
def consume(channel, queue, auto_ack:)
  inbox = Thread::Queue.new
  channel.basic_consume(queue, channel.generate_consumer_tag, auto_ack) { |*parts| inbox << parts }
  inbox
end

def take(inbox, wanted, redelivered: false)
  info, _, body = inbox.pop
  expect('delivery', [body, info.redelivered?], [wanted, redelivered])
  info.delivery_tag
end

def drain(queue)
  Enumerator.produce { queue.pop.first }.take_while(&:itself).map(&:routing_key)
end

def work(connection, _peer)
  channel = confirming(connection)
  queue = channel.queue('', exclusive: true)
  %w[1 2 3 4 5].each { |body| queue.publish(body) }
  expect('acked', channel.wait_for_confirms, true)
  worker = connection.create_channel
  worker.prefetch(2)
  inbox = consume(worker, queue.name, auto_ack: false)
  first = take(inbox, '1')
  second = take(inbox, '2')
  expect('ready beyond the prefetch', queue.message_count, 3)
  worker.nack(first, false, true)
  worker.ack(take(inbox, '1', redelivered: true))
  %w[3 4 5].each { |body| worker.ack(take(inbox, body)) }
  worker.ack(second)
  worker.close
  expect('ready at the end', queue.message_count, 0)
end

def topic(connection, _peer)
  channel = confirming(connection)
  exchange = channel.topic('animals', auto_delete: true)
  star = channel.queue('', exclusive: true).bind(exchange, routing_key: '*.orange.*')
  hash = channel.queue('', exclusive: true).bind(exchange, routing_key: 'lazy.#')
  KEYS.each { |key| exchange.publish('', routing_key: key) }
  expect('acked', channel.wait_for_confirms, true)
  expect('*.orange.*', drain(star), %w[quick.orange.fox lazy.orange.cat])
  expect('lazy.#', drain(hash), %w[lazy.orange.cat lazy lazy.old.dog])
end

def rpc(connection, peer)
  client = connection.create_channel
  server = peer.create_channel
  queue = server.queue('', exclusive: true).name
  requests = consume(server, queue, auto_ack: true)
  replies = consume(client, REPLY_TO, auto_ack: true)
  %w[a b c].each do |call|
    client.basic_publish(call, '', queue, reply_to: REPLY_TO, correlation_id: "id-#{call}")
    _, request, body = requests.pop
    server.basic_publish("re #{body}", '', request.reply_to, correlation_id: request.correlation_id)
    _, reply, body = replies.pop
    expect('reply', [reply.correlation_id, body], ["id-#{call}", "re #{call}"])
  end
end

def confirms(connection, _peer)
  channel = confirming(connection)
  limit = { 'x-max-length' => CAPACITY, 'x-overflow' => 'reject-publish' }
  queue = channel.queue('', exclusive: true, arguments: limit)
  # One at a time: on a multiple ack, Bunny 2.19 walks its unconfirmed set without the lock.
  CAPACITY.times do
    queue.publish('fits')
    expect('acked while there is room', channel.wait_for_confirms, true)
  end
  queue.publish('overflows')
  expect('acked when full', channel.wait_for_confirms, false)
  expect('ready', queue.message_count, CAPACITY)

  returns = Thread::Queue.new
  exchange = channel.default_exchange
  exchange.on_return { |info, _, body| returns << [info.reply_code, body] }
  exchange.publish('lost', routing_key: 'nowhere', mandatory: true)
  expect('acked when unroutable', channel.wait_for_confirms, true)
  expect('return', returns.pop, [312, 'lost'])
end

host, port, *names = ARGV
scenarios = %w[work topic rpc confirms].to_h { |name| [name, method(name)] }
# Reconnecting would hide a broker that drops the connection.
connections = Array.new(2) do
  Bunny.new(host: host, port: Integer(port), automatically_recover: false,
            continuation_timeout: 60_000).start
end
names.each do |name|
  scenarios.fetch(name).call(*connections)
  puts "#{name} passed"
end
connections.each(&:close)
