"""The program that an InstanceHa runs. It is shipped as source, to an image that may have Python 3.9.

It uses only keystoneauth1, novaclient, requests, PyYAML, prometheus_client and ipmitool. `fleet`,
`brakes` and `selection` decide, without I/O. What must outlast a restart is kept in Nova.
"""
