import pytest

from diagnostics.masking import MASK, mask, mask_reason

SECRET = "Zq81hunter2Zq81hunter2Zq81"

LEAKS = [
    "connecting with xoxb-12-34-{}",
    "xapp-1-A0-{}",
    "Authorization: Bearer {}",
    "curl -H 'Authorization: token={}' https://dcos.example/mesos",
    '{{"Authorization": "Basic {}"}}',
    "SLURM_JWT=eyJhbGciOiJIUzI1NiJ9.{}.c2ln",
    "got eyJhbGciOiJIUzI1NiJ9.e30.{} back",
    "StoragePass={}",
    "StoragePass             = {}",
    "aws_secret_access_key = {}",
    "export AWS_SESSION_TOKEN={}",
    '{{"SecretAccessKey": "{}", "x": 1}}',
    '{{\\"password\\": \\"two words {}\\"}}',
    "password: {}",
    "password: {} and it still fails",
    "password=“{}”",
    "DB_PASSWORD='a b {}'",
    "redis://:{}@cache:6379/0",
    "https://alice:a/{0}/{0}@git.example/site.git",
    "zk://alice:p@{}@zk1:2181/mesos",
    "https://b.s3.amazonaws.com/c.yaml?versionId=1&X-Amz-Signature={}&X-Amz-Expires=3600",
    "https://b.s3.amazonaws.com/c.yaml?Expires=1&amp;Signature={}",
    "https://b.s3.amazonaws.com/c.yaml?x-amz-security-token={}",
    "https://hooks.slack.com/commands/T1/22/{}",
    "https:\\/\\/hooks.slack.com\\/actions\\/T1\\/{}",
    "MUNGE:{}==:",
    "-----BEGIN OPENSSH PRIVATE KEY-----\n{0}\n{0}\n-----END OPENSSH PRIVATE KEY-----",
    '"-----BEGIN RSA PRIVATE KEY-----\\n{0}\\n{0}',
    "mysql -u slurm -p{} slurm_acct_db",
    "ipmitool -H bmc1 -U admin -P {} power status",
    "curl -s -u alice:{} http://marathon:8080/v2/queue",
    "docker login --password {}",
    "create user slurm identified by '{}';",
    "ghp_{}",
    "the password is {}, but it fails",
    'my password was "two {}"',
    "Password for slurm: {}",
    "log in with password {}",
    "le mot de passe est {}",
    "비밀번호는 {} 입니다",
    "パスワードは{}です",
    "ProfileInfluxDBPass={}",
    "ldap_default_authtok = {}",
    "requirepass {}",
    "munge_key: {}",
    "-H X-SLURM-USER-TOKEN:{}",
    "AWS Secret Access Key [None]: {}",
    '{{"name": "DB_PASSWORD", "value": "{}"}}',
    '{{"auths": {{"registry": {{"auth": "{}"}}}}}}',
    "<password>{}</password>",
    "https://{}@git.example/site.git",
    "url=https%3A%2F%2Fb%2Fc%3FX-Amz-Signature%3D{}",
    "redis-cli -h cache -a {} ping",
    "echo 'root:{}' | chpasswd",
    "MUNGE_KEY={} slurmd -D",
    "export WANDB_KEY='a {}'",
    "USER=admin PASS={}",
    "IPMIPASS={}",
    "ipmitool -I lanplus -H bmc1 -U admin -P{} sel list",
    "ipmitool -P 'a {}' sel list",
    "racadm -r bmc1 -u root -p {} getsel",
    "ipmi-sensors -h bmc1 -u root -p {}",
    "sshpass -p {} ssh -p 22 bmc1",
    "ldapsearch -x -D cn=admin -w {} uid=alice",
    "smbclient //nas/share -U alice%{}",
    "snmpwalk -v2c -c {} switch1",
    "DefaultEndpointsProtocol=https;AccountName=lab;AccountKey={}==;EndpointSuffix=core.example",
    "Server=db;Uid=slurm;Pwd={}",
    "wandb login {}",
    "wandb login --relogin {}",
    "Access key ID,Secret access key\nAKIA" + "A1" * 8 + ",{0}/{0}",
    "nvapi-{}",
]

ORDINARY = [
    "NodeName=node01 State=IDLE+DRAIN Reason=Low RealMemory (reported:900 < 100.00% of configured:1000)",
    "AuthAltParameters       = jwt_key=/etc/slurm/jwt.key",
    "AuthAltTypes=auth/jwt",
    "AccountingStoragePass   = (null)",
    "Access denied for user 'slurm'@'localhost' (using password: YES)",
    "slurmctld: error: invalid token: it has expired",
    "cat: /etc/passwd: Permission denied",
    'munged: Error: Keyfile is insecure: "/etc/munge/munge.key" should be owned by UID 126',
    "Munge decode failed: Invalid credential",
    "export SLURM_JWT=$(scontrol token)",
    "see http://login1:6820/slurm/v0.0.40/ping or write to alice@example.org",
    "http://registry:5000/shop/web@sha256:0a1b and http://[::1]:5000/web@sha256:0a1b",
    "MUNGE: the key differs",
    "PWD=/home/alice",
    "the password is wrong, and the token expired at 1740888611",
    "Failed password for root from 10.0.0.7 port 22",
    "created token for root for 1800 seconds",
    "token lifespan=1800",
    "PasswordAuthentication no; bypass=1",
    "munge_key: /etc/munge/munge.key",
    "check_fs_mount: PASS: node01",
    "KillWait=30 pass=3 fail=0",
    "PASS=12 FAIL=0 MUNGE_KEY=/etc/munge/munge.key WCKey=physics",
    "wandb login failed: run wandb login --relogin",
    "ipmitool -H bmc1 -p 623 power status",
    "ldapsearch -x -W uid=alice",
]


@pytest.mark.parametrize("leak", LEAKS)
def test_a_secret_is_masked_once(leak):
    masked = mask(leak.format(SECRET))
    assert "hunter2" not in masked
    assert MASK in masked
    assert mask(masked) == masked


@pytest.mark.parametrize("leak", LEAKS)
def test_a_masked_reason_shows_a_change_of_its_secret_and_survives_masking_again(leak):
    masked, changed = mask_reason(leak.format(SECRET)), mask_reason(leak.format(SECRET + "x"))
    assert "hunter2" not in masked
    assert masked != changed
    assert mask(masked) == mask_reason(masked) == masked


def test_an_aws_key_id_is_masked():
    assert mask("key AKIA" + "A1" * 8 + " denied") == f"key {MASK} denied"


@pytest.mark.parametrize("text", ORDINARY)
def test_ordinary_output_is_untouched(text):
    assert mask(text) == text


def test_the_words_around_a_secret_stay():
    assert (
        mask("cannot reach redis://bot:pw@cache:6379: refused")
        == f"cannot reach redis://bot:{MASK}@cache:6379: refused"
    )
