"""Kafka with TLS, client certificates, SASL and ACLs."""

import json
import os
import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from bridge.devstack.process import program, run
from testbed.certificates import Certificates
from testbed.kafka import Kafka
from testbed.token_server import AUDIENCE, ISSUER, public_keys

_OAUTH = "org.apache.kafka.common.security.oauthbearer"
_SCRAM = {"SCRAM-SHA-256": ScramMechanism.SCRAM_SHA_256, "SCRAM-SHA-512": ScramMechanism.SCRAM_SHA_512}


class SecuredKafka(Kafka):
    """One broker that denies whatever no ACL allows.

    `bootstrap_servers` demands a client certificate and SASL; `tls_bootstrap_servers` takes the certificate
    alone, as the user `CN=client`. `admin_properties` is the super user, on a plaintext listener of its own.
    SASL PLAIN knows the super user `admin`, and `plain_users`: a broker reads those only as it starts.

    It also plays a managed service. `oauth_bootstrap_servers` takes the tokens of a `TokenServer`, and
    `iam_bootstrap_servers` those of AWS's signer. Both make a client log in again when its token expires.
    `TopicPolicy.java` refuses the settings of some topics.
    """

    _listeners: Mapping[str, str] = {
        **Kafka._listeners,
        **dict.fromkeys(("SASL", "OAUTH", "IAM"), "SASL_SSL"),
        "TLS": "SSL",
    }

    def __init__(
        self,
        certificates: Certificates,
        plain_users: Mapping[str, str] | None = None,
        version: str | None = None,
        properties: Mapping[str, object] | None = None,
    ) -> None:
        super().__init__(version, properties=properties)
        self._certificates = certificates
        self.plain_users = {"admin": secrets.token_hex(12), **(plain_users or {})}

    @property
    def bootstrap_servers(self) -> str:
        return self._addresses("SASL")

    @property
    def tls_bootstrap_servers(self) -> str:
        return self._addresses("TLS")

    @property
    def oauth_bootstrap_servers(self) -> str:
        return self._addresses("OAUTH")

    @property
    def iam_bootstrap_servers(self) -> str:
        return self._addresses("IAM")

    def tls_properties(self) -> dict[str, Any]:
        """librdkafka settings for `tls_bootstrap_servers`."""
        return {
            "security.protocol": "SSL",
            "ssl.ca.location": str(self._certificates.ca),
            "ssl.certificate.location": str(self._certificates.client.certificate),
            "ssl.key.location": str(self._certificates.client.key),
        }

    def sasl_properties(self, user: str, password: str, mechanism: str = "SCRAM-SHA-512") -> dict[str, Any]:
        """librdkafka settings for `bootstrap_servers`."""
        return self.tls_properties() | {
            "security.protocol": "SASL_SSL",
            "sasl.mechanism": mechanism,
            "sasl.username": user,
            "sasl.password": password,
        }

    def create_user(self, user: str, password: str) -> None:
        """Add a user with no rights, for both SCRAM mechanisms."""
        admin = self.admin()
        # One request each: Kafka refuses to change a user twice in one.
        for mechanism in _SCRAM.values():
            change = UserScramCredentialUpsertion(
                user, ScramCredentialInfo(mechanism, 4096), password.encode()
            )
            admin.alter_user_scram_credentials([change])[user].result()

        def is_known() -> bool:
            answer = admin.describe_user_scram_credentials([user])[user]  # type: ignore[index]
            return not answer.exception() and len(answer.result().scram_credential_infos) == len(_SCRAM)

        self._wait_until(is_known)

    def allow(self, user: str, resource: str, name: str, *operations: str, prefixed: bool = False) -> None:
        """Add ACLs, as in `allow("ann", "transactional_id", "site.", "write", prefixed=True)`."""
        admin = self.admin()
        kind = ResourceType[resource.upper()]
        pattern = ResourcePatternType.PREFIXED if prefixed else ResourcePatternType.LITERAL
        scope = (kind, name, pattern, f"User:{user}", "*")
        wanted = [AclBinding(*scope, AclOperation[op.upper()], AclPermissionType.ALLOW) for op in operations]
        for answer in admin.create_acls(wanted).values():
            answer.result()
        # The controller answers before the broker has read its decision.
        in_scope = AclBindingFilter(*scope, AclOperation.ANY, AclPermissionType.ALLOW)
        self._wait_until(lambda: set(wanted) <= set(admin.describe_acls(in_scope).result()))

    @property
    def _keys(self) -> Path:
        return self.folder / "jwks.json"

    def _open(self) -> None:
        self._keys.write_text(json.dumps(public_keys(self._certificates)))
        # Debian's runtime has the compiler's module, but no `javac`.
        javac = [program("java"), "-XX:TieredStopAtLevel=1", "-m", "jdk.compiler/com.sun.tools.javac.Main"]
        options: list[str | Path] = [
            "-cp",
            next(self.fetch().glob("kafka-clients-*")),
            "-d",
            self.folder / "plug",
        ]
        run([*javac, *options, *Path(__file__).parent.glob("*.java")], self.folder / "javac.log")
        super()._open()

    def _java(self, main_class: str, *arguments: str | Path) -> list[str | Path]:
        java, *rest = super()._java(main_class, *arguments)
        path = rest.index("-cp") + 1
        rest[path] = f"{rest[path]}{os.pathsep}{self.folder / 'plug'}"
        return [java, f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={self._keys.as_uri()}", *rest]

    def _token_listener(self, name: str, validator: str) -> dict[str, object]:
        own = f"listener.name.{name}"
        return {
            f"{own}.sasl.enabled.mechanisms": "OAUTHBEARER",
            f"{own}.oauthbearer.sasl.jaas.config": f"{_OAUTH}.OAuthBearerLoginModule required;",
            f"{own}.oauthbearer.sasl.server.callback.handler.class": validator,
            # Without a limit, a connection outlives its token.
            f"{own}.oauthbearer.connections.max.reauth.ms": 3_600_000,
        }

    def _settings(self, index: int) -> dict[str, object]:
        users = " ".join(f'user_{user}="{password}"' for user, password in self.plain_users.items())
        scram = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
        return super()._settings(index) | {
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": self._certificates.server.bundle,
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self._certificates.ca,
            "ssl.client.auth": "required",
            # A SASL listener ignores the general setting.
            "listener.name.sasl.ssl.client.auth": "required",
            "sasl.enabled.mechanisms": ",".join(["PLAIN", *_SCRAM]),
            "listener.name.sasl.plain.sasl.jaas.config": (
                f"org.apache.kafka.common.security.plain.PlainLoginModule required {users};"
            ),
            **{f"listener.name.sasl.{mechanism.lower()}.sasl.jaas.config": scram for mechanism in _SCRAM},
            **self._token_listener("oauth", f"{_OAUTH}.OAuthBearerValidatorCallbackHandler"),
            **self._token_listener("iam", "IamValidator"),
            # Kafka 4.1.1's default validator would accept any token.
            "sasl.oauthbearer.jwt.validator.class": f"{_OAUTH}.BrokerJwtValidator",
            "sasl.oauthbearer.jwks.endpoint.url": self._keys.as_uri(),
            "sasl.oauthbearer.expected.issuer": ISSUER,
            "sasl.oauthbearer.expected.audience": AUDIENCE,
            "sasl.oauthbearer.clock.skew.seconds": 0,
            "create.topic.policy.class.name": "TopicPolicy",
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:admin;User:ANONYMOUS",
        }
