import ssl
import urllib.request

import pytest
from confluent_kafka import KafkaError, KafkaException, Producer
from confluent_kafka.admin import AdminClient
from redis import AuthenticationError, ConnectionError


def delivery_error(servers, properties, topic):
    reports = []
    producer = Producer({"bootstrap.servers": servers, **properties})
    producer.produce(topic, b"{}", on_delivery=lambda error, _: reports.append(error and error.code()))
    producer.flush(60)
    (report,) = reports
    return report


@pytest.mark.parametrize("mechanism", ["SCRAM-SHA-256", "SCRAM-SHA-512"])
def test_a_kafka_user_has_only_the_rights_it_is_given(secured_kafka, name, mechanism):
    secured_kafka.create_topic(name)
    secured_kafka.create_user(name, "secret")
    user = secured_kafka.sasl_properties(name, "secret", mechanism)

    refusal = delivery_error(secured_kafka.bootstrap_servers, user, name)
    secured_kafka.allow(name, "topic", name, "write", "describe")

    assert refusal == KafkaError.TOPIC_AUTHORIZATION_FAILED
    assert delivery_error(secured_kafka.bootstrap_servers, user, name) is None


def test_a_certificate_alone_is_a_kafka_user(secured_kafka, name):
    secured_kafka.create_topic(name)
    secured_kafka.allow("CN=client", "topic", name[:-1], "write", prefixed=True)

    assert delivery_error(secured_kafka.tls_bootstrap_servers, secured_kafka.tls_properties(), name) is None


def test_kafka_demands_a_certificate_beside_the_password(secured_kafka):
    admin = secured_kafka.sasl_properties("admin", secured_kafka.plain_users["admin"], "PLAIN")
    admin["bootstrap.servers"] = secured_kafka.bootstrap_servers
    assert AdminClient(admin).list_topics(timeout=60).brokers

    del admin["ssl.certificate.location"], admin["ssl.key.location"]
    with pytest.raises(KafkaException):
        AdminClient(admin).list_topics(timeout=2)


def test_redis_demands_a_certificate_and_a_password(secured_redis, name):
    secured_redis.client().acl_setuser(name, enabled=True, passwords=["+secret"], commands=["+@all"])
    assert secured_redis.client(username=name, password="secret").acl_whoami() == name

    with pytest.raises(AuthenticationError):
        secured_redis.client(password=None).ping()
    with pytest.raises(ConnectionError):
        secured_redis.client(ssl_certfile=None, ssl_keyfile=None).ping()


def test_the_registry_demands_a_certificate(secured_registry, certificates):
    def get(context):
        handlers = urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context)
        with urllib.request.build_opener(*handlers).open(f"{secured_registry.url}/config") as response:
            return response.read()

    assert b"BACKWARD" in get(certificates.client_context())
    with pytest.raises(OSError):
        get(ssl.create_default_context(cafile=certificates.ca))
