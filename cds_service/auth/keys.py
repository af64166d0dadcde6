"""The service's own key pair, whose public half each FHIR server is given."""

import hashlib
import json
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import jwt
import msgspec
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from scoring.errors import InputError

KEY_SET = "jwks.json"
_PUBLIC_MEMBERS = ("kty", "kid", "alg", "use", "key_ops", "n", "e", "crv", "x", "y")


@dataclass(frozen=True)
class OwnKey:
    private: rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey

    @classmethod
    def generate(cls, algorithm: str) -> Self:
        if algorithm == "ES384":
            return cls(ec.generate_private_key(ec.SECP384R1()))
        return cls(rsa.generate_private_key(public_exponent=65537, key_size=3072))

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls.parse(path.read_bytes(), str(path))
        except OSError as error:
            raise InputError(f"{path} is not a readable, unencrypted PEM private key") from error

    @classmethod
    def parse(cls, pem: bytes, name: str) -> Self:
        """`name` says in errors where the key came from."""
        try:
            key = serialization.load_pem_private_key(pem, password=None)
        except (TypeError, ValueError) as error:
            raise InputError(f"{name} is not a readable, unencrypted PEM private key") from error
        if isinstance(key, rsa.RSAPrivateKey) or (
            isinstance(key, ec.EllipticCurvePrivateKey) and isinstance(key.curve, ec.SECP384R1)
        ):
            return cls(key)
        raise InputError(f"{name} is neither an RSA nor a P-384 key")

    def pem(self) -> bytes:
        return self.private.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )

    def write(self, path: Path) -> None:
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(self.pem())

    @property
    def algorithm(self) -> str:
        return "RS384" if isinstance(self.private, rsa.RSAPrivateKey) else "ES384"

    @property
    def kid(self) -> str:
        public = self.private.public_key().public_bytes(
            serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo
        )
        return hashlib.sha256(public).hexdigest()[:32]

    def public_jwk(self) -> dict[str, Any]:
        signer = jwt.get_algorithm_by_name(self.algorithm)
        jwk = signer.to_jwk(self.private.public_key(), as_dict=True)
        return jwk | {"kid": self.kid, "alg": self.algorithm, "key_ops": ["verify"]}


class _KeySet(msgspec.Struct):
    keys: list[dict[str, Any]]


def read_key_set(path: Path) -> list[dict[str, Any]]:
    """Return the public members alone, in case another tool wrote private ones too."""
    try:
        listed = msgspec.json.decode(path.read_bytes(), type=_KeySet).keys
    except (OSError, msgspec.DecodeError) as error:
        raise InputError(f"{path} is not a readable JSON Web Key Set") from error
    return [{name: jwk[name] for name in jwk if name in _PUBLIC_MEMBERS} for jwk in listed]


def write_key_set(path: Path, keys: list[dict[str, Any]]) -> None:
    """A running service reads the file, so it is replaced whole."""
    draft = path.with_name(f".{path.name}")
    draft.write_text(json.dumps({"keys": keys}, indent=2) + "\n", encoding="utf-8")
    draft.replace(path)


def published_keys(key: OwnKey, file: Path | None) -> list[dict[str, Any]]:
    """Return the signing key, or during a rotation the whole key set that lies beside it."""
    with suppress(InputError):
        listed = read_key_set(file.with_name(KEY_SET)) if file else []
        if any(jwk.get("kid") == key.kid for jwk in listed):
            return listed
    return [key.public_jwk()]
