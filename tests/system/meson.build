executable('disk-contract', 'disk_contract.c', dependencies: disk_driver)
executable('churn', 'churn.c', dependencies: dataplane)
