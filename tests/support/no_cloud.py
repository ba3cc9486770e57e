"""Keeps the vendors' SDKs away from metadata addresses and from the user's own credentials."""

import os

_VENDORS = (
    *("OPENAI_", "AZURE_", "ANTHROPIC_", "GEMINI_", "OLLAMA_"),
    *("AWS_", "BOTO_", "GOOGLE_", "GCLOUD_", "CLOUDSDK_", "GCE_", "CLOUD_ML_", "APPENGINE_"),
)
# Nothing can be made below the null device, so nothing is found there.
_NOWHERE = f"{os.devnull}/none"
_SETTINGS = {
    # botocore. It asks a container's agent only where an AWS_CONTAINER_ variable says so.
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": _NOWHERE,
    "AWS_SHARED_CREDENTIALS_FILE": _NOWHERE,
    "BOTO_CONFIG": _NOWHERE,
    # google-auth, which reads the first of these once, when it is imported.
    "NO_GCE_CHECK": "true",
    "CLOUDSDK_CONFIG": _NOWHERE,
    "ANTHROPIC_CONFIG_DIR": _NOWHERE,
}


def switch_off_cloud_credentials() -> None:
    """Change this process's environment, which its subprocesses inherit. Call it before an SDK is imported."""
    for name in [name for name in os.environ if name.startswith(_VENDORS)]:
        del os.environ[name]
    os.environ.update(_SETTINGS)
