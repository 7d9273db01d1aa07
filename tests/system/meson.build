programs += executable('disk-contract', 'disk_contract.c', dependencies: disk_driver)
programs += executable('etcd-contract', 'etcd_contract.c', dependencies: etcd_driver)
programs += executable('churn', 'churn.c', dependencies: dataplane)
