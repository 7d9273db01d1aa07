// The scenarios in README.md, with amqplib: HOST PORT SCENARIO...
'use strict';

const { deepStrictEqual, rejects } = require('node:assert');
const { EventEmitter, on } = require('node:events');
const amqp = require('amqplib');

const REPLY_TO = 'amq.rabbitmq.reply-to';
const CAPACITY = 1000;
const KEYS = ['quick.orange.fox', 'quick.orange', 'lazy.orange.cat', 'lazy',
  'quick.orange.old.fox', 'lazy.old.dog', 'lazybones'];

async function declare(channel, args) {
  const options = { exclusive: true, durable: false, arguments: args };
  return (await channel.assertQueue('', options)).queue;
}

async function ready(channel, queue) {
  return (await channel.checkQueue(queue)).messageCount;
}

// Returns a function that waits for the next delivery.
async function consume(channel, queue, noAck) {
  const emitter = new EventEmitter();
  const inbox = on(emitter, 'delivery');
  await channel.consume(queue, (delivery) => emitter.emit('delivery', delivery), { noAck });
  return async () => (await inbox.next()).value[0];
}

async function drain(channel, queue) {
  const keys = [];
  for (let got; (got = await channel.get(queue, { noAck: true }));) {
    keys.push(got.fields.routingKey);
  }
  return keys;
}

async function work(connection) {
  const channel = await connection.createConfirmChannel();
  const queue = await declare(channel);
  for (const body of '12345') channel.sendToQueue(queue, Buffer.from(body));
  await channel.waitForConfirms();
  const worker = await connection.createChannel();
  await worker.prefetch(2);
  const receive = await consume(worker, queue, false);
  const take = async (body, redelivered = false) => {
    const delivery = await receive();
    deepStrictEqual([`${delivery.content}`, delivery.fields.redelivered], [body, redelivered]);
    return delivery;
  };

  const first = await take('1');
  const second = await take('2');
  deepStrictEqual(await ready(channel, queue), 3);
  worker.nack(first, false, true);
  worker.ack(await take('1', true));
  for (const body of '345') worker.ack(await take(body));
  worker.ack(second);
  await worker.close();
  deepStrictEqual(await ready(channel, queue), 0);
}

async function topic(connection) {
  const channel = await connection.createConfirmChannel();
  const star = await declare(channel);
  const hash = await declare(channel);
  await channel.assertExchange('animals', 'topic', { durable: false, autoDelete: true });
  await channel.bindQueue(star, 'animals', '*.orange.*');
  await channel.bindQueue(hash, 'animals', 'lazy.#');
  for (const key of KEYS) channel.publish('animals', key, Buffer.alloc(0));
  await channel.waitForConfirms();
  deepStrictEqual(await drain(channel, star), ['quick.orange.fox', 'lazy.orange.cat']);
  deepStrictEqual(await drain(channel, hash), ['lazy.orange.cat', 'lazy', 'lazy.old.dog']);
}

async function rpc(connection, peer) {
  const client = await connection.createChannel();
  const server = await peer.createChannel();
  const queue = await declare(server);
  const nextRequest = await consume(server, queue, true);
  const nextReply = await consume(client, REPLY_TO, true);
  for (const call of 'abc') {
    const id = `id-${call}`;
    client.sendToQueue(queue, Buffer.from(call), { replyTo: REPLY_TO, correlationId: id });
    const { content, properties: { replyTo, correlationId } } = await nextRequest();
    server.sendToQueue(replyTo, Buffer.from(`re ${content}`), { correlationId });
    const reply = await nextReply();
    deepStrictEqual([reply.properties.correlationId, `${reply.content}`], [id, `re ${call}`]);
  }
}

async function confirms(connection) {
  const channel = await connection.createConfirmChannel();
  const limit = { 'x-max-length': CAPACITY, 'x-overflow': 'reject-publish' };
  const queue = await declare(channel, limit);
  for (let count = 0; count < CAPACITY; count++) channel.sendToQueue(queue, Buffer.from('fits'));
  await channel.waitForConfirms();
  channel.sendToQueue(queue, Buffer.from('overflows'));
  await rejects(channel.waitForConfirms(), /nacked/);
  deepStrictEqual(await ready(channel, queue), CAPACITY);

  const returns = [];
  channel.on('return', ({ fields, content }) => returns.push(`${fields.replyCode} ${content}`));
  channel.sendToQueue('nowhere', Buffer.from('lost'), { mandatory: true });
  await channel.waitForConfirms();
  deepStrictEqual(returns, ['312 lost']);
}

async function main(hostname, port, ...names) {
  const scenarios = { work, topic, rpc, confirms };
  const connection = await amqp.connect({ hostname, port });
  const peer = await amqp.connect({ hostname, port });
  for (const name of names) {
    await scenarios[name](connection, peer);
    console.log(name, 'passed');
  }
  await peer.close();
  await connection.close();
}

main(...process.argv.slice(2));
