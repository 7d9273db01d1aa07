executable('disk-contract', 'disk_contract.c', dependencies: uring_driver)
executable('churn', 'churn.c', dependencies: amqp)
