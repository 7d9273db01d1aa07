// The scenarios in README.md, with amqp091-go: HOST PORT SCENARIO...
package main

import (
	"context"
	"fmt"
	"log"
	"net"
	"os"
	"reflect"

	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	replyTo  = "amq.rabbitmq.reply-to"
	capacity = 1000
)

var keys = []string{"quick.orange.fox", "quick.orange", "lazy.orange.cat", "lazy",
	"quick.orange.old.fox", "lazy.old.dog", "lazybones"}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func expect[T any](what string, got, wanted T) {
	if !reflect.DeepEqual(got, wanted) {
		log.Fatalf("%s: expected %v, got %v", what, wanted, got)
	}
}

func confirming(connection *amqp.Connection) (*amqp.Channel, <-chan amqp.Confirmation) {
	channel := must(connection.Channel())
	check(channel.Confirm(false))
	return channel, channel.NotifyPublish(make(chan amqp.Confirmation, capacity))
}

func declare(channel *amqp.Channel, arguments amqp.Table) string {
	return must(channel.QueueDeclare("", false, false, true, false, arguments)).Name
}

func ready(channel *amqp.Channel, queue string) int {
	return must(channel.QueueDeclarePassive(queue, false, false, true, false, nil)).Messages
}

func publish(channel *amqp.Channel, exchange, key string, message amqp.Publishing) {
	check(channel.PublishWithContext(context.Background(), exchange, key, false, false, message))
}

func text(body string) amqp.Publishing {
	return amqp.Publishing{Body: []byte(body)}
}

func consume(channel *amqp.Channel, queue string, autoAck bool) <-chan amqp.Delivery {
	return must(channel.Consume(queue, "", autoAck, false, false, false, nil))
}

func work(connection, _ *amqp.Connection) {
	channel, confirmations := confirming(connection)
	queue := declare(channel, nil)
	for _, body := range []string{"1", "2", "3", "4", "5"} {
		publish(channel, "", queue, text(body))
		expect("acked", (<-confirmations).Ack, true)
	}
	worker := must(connection.Channel())
	check(worker.Qos(2, 0, false))
	inbox := consume(worker, queue, false)
	take := func(body string, redelivered bool) amqp.Delivery {
		delivery := <-inbox
		expect("delivery", string(delivery.Body), body)
		expect("redelivered", delivery.Redelivered, redelivered)
		return delivery
	}

	first, second := take("1", false), take("2", false)
	expect("ready beyond the prefetch", ready(channel, queue), 3)
	check(first.Nack(false, true))
	check(take("1", true).Ack(false))
	for _, body := range []string{"3", "4", "5"} {
		check(take(body, false).Ack(false))
	}
	check(second.Ack(false))
	check(worker.Close())
	expect("ready at the end", ready(channel, queue), 0)
}

func drain(channel *amqp.Channel, queue string) (arrived []string) {
	for {
		delivery, found, err := channel.Get(queue, true)
		check(err)
		if !found {
			return arrived
		}
		arrived = append(arrived, delivery.RoutingKey)
	}
}

func topic(connection, _ *amqp.Connection) {
	channel, confirmations := confirming(connection)
	star, hash := declare(channel, nil), declare(channel, nil)
	check(channel.ExchangeDeclare("animals", "topic", false, true, false, false, nil))
	check(channel.QueueBind(star, "*.orange.*", "animals", false, nil))
	check(channel.QueueBind(hash, "lazy.#", "animals", false, nil))
	for _, key := range keys {
		publish(channel, "animals", key, text(""))
		expect("acked", (<-confirmations).Ack, true)
	}
	expect("*.orange.*", drain(channel, star), []string{"quick.orange.fox", "lazy.orange.cat"})
	expect("lazy.#", drain(channel, hash), []string{"lazy.orange.cat", "lazy", "lazy.old.dog"})
}

func rpc(connection, peer *amqp.Connection) {
	client, server := must(connection.Channel()), must(peer.Channel())
	queue := declare(server, nil)
	requests, replies := consume(server, queue, true), consume(client, replyTo, true)
	for _, call := range []string{"a", "b", "c"} {
		publish(client, "", queue, amqp.Publishing{
			ReplyTo: replyTo, CorrelationId: "id-" + call, Body: []byte(call)})
		request := <-requests
		publish(server, "", request.ReplyTo, amqp.Publishing{
			CorrelationId: request.CorrelationId, Body: append([]byte("re "), request.Body...)})
		reply := <-replies
		expect("correlation id", reply.CorrelationId, "id-"+call)
		expect("reply", string(reply.Body), "re "+call)
	}
}

func confirms(connection, _ *amqp.Connection) {
	channel, confirmations := confirming(connection)
	queue := declare(channel, amqp.Table{"x-max-length": capacity, "x-overflow": "reject-publish"})
	for count := 0; count < capacity; count++ {
		publish(channel, "", queue, text("fits"))
	}
	for tag := uint64(1); tag <= capacity; tag++ {
		expect("while there is room", <-confirmations, amqp.Confirmation{DeliveryTag: tag, Ack: true})
	}
	publish(channel, "", queue, text("overflows"))
	expect("when full", <-confirmations, amqp.Confirmation{DeliveryTag: capacity + 1, Ack: false})
	expect("ready", ready(channel, queue), capacity)

	returns := channel.NotifyReturn(make(chan amqp.Return, 1))
	check(channel.PublishWithContext(context.Background(), "", "nowhere", true, false, text("lost")))
	expect("acked when unroutable", (<-confirmations).Ack, true)
	returned := <-returns
	expect("return", fmt.Sprintf("%d %s", returned.ReplyCode, returned.Body), "312 lost")
}

func main() {
	scenarios := map[string]func(connection, peer *amqp.Connection){
		"work": work, "topic": topic, "rpc": rpc, "confirms": confirms}
	url := "amqp://guest:guest@" + net.JoinHostPort(os.Args[1], os.Args[2])
	connection, peer := must(amqp.Dial(url)), must(amqp.Dial(url))
	for _, name := range os.Args[3:] {
		scenario, found := scenarios[name]
		if !found {
			log.Fatalf("no scenario %s", name)
		}
		scenario(connection, peer)
		fmt.Println(name, "passed")
	}
	check(peer.Close())
	check(connection.Close())
}
