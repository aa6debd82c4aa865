---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: apikeys.recua.dev
spec:
  group: recua.dev
  names:
    categories:
    - recua
    kind: APIKey
    listKind: APIKeyList
    plural: apikeys
    shortNames:
    - rkey
    singular: apikey
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.user
      name: User
      type: string
    - jsonPath: .spec.groups
      name: Groups
      type: string
    - jsonPath: .spec.expires
      name: Expires
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: APIKey is a caller's credential. Only a hash of the key is stored;
          deleting the object revokes the key.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: Spec is who the key stands for. It is immutable.
            properties:
              expires:
                description: 'Expires is when the key stops working. Default: never.'
                format: date-time
                pattern: ^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]+)?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$
                type: string
              groups:
                description: Groups are the owner's groups.
                items:
                  maxLength: 512
                  type: string
                maxItems: 256
                type: array
              hash:
                description: 'Hash is sha256: and the hash of the key''s text in hexadecimal.'
                pattern: ^sha256:[0-9a-f]{64}$
                type: string
              user:
                description: User owns the key.
                maxLength: 512
                minLength: 1
                type: string
            required:
            - hash
            - user
            type: object
            x-kubernetes-validations:
            - message: a key cannot be changed; make a new one with recua keys rotate
              rule: self == oldSelf
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources: {}
