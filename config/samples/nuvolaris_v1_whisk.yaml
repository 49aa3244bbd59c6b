# A lean installation: the controller starts action pods itself. Choose your own keys and passwords.
apiVersion: nuvolaris.org/v1
kind: Whisk
metadata:
  name: controller
spec:
  components:
    openwhisk: true
    couchdb: true
    redis: true
    seaweedfs: true
    static: true
  nuvolaris:
    apihost: whisk.example.com
    password: sample-login
  openwhisk:
    namespaces:
      whisk-system: 00000000-0000-4000-8000-000000000001:SampleSystemKeySampleSystemKeySampleSystemKeySampleSystemKey0001
      nuvolaris: 00000000-0000-4000-8000-000000000002:SampleUserKeySampleUserKeySampleUserKeySampleUserKey000000000002
  couchdb:
    volume-size: 10
    admin: {user: whisk_admin, password: sample-admin}
    controller: {user: controller_admin, password: sample-controller}
  redis:
    persistence-enabled: true
    volume-size: 1
    default: {password: sample-redis-admin}
    nuvolaris: {password: sample-redis-user}
  seaweedfs:
    volume-size: 10
    nuvolaris: {user: nuvolaris, password: sample-s3-secret}
