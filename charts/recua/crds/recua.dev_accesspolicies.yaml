---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: accesspolicies.recua.dev
spec:
  group: recua.dev
  names:
    categories:
    - recua
    kind: AccessPolicy
    listKind: AccessPolicyList
    plural: accesspolicies
    shortNames:
    - rpolicy
    singular: accesspolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.models
      name: Models
      type: string
    - jsonPath: .spec.subjects.users
      name: Users
      type: string
    - jsonPath: .spec.subjects.groups
      name: Groups
      type: string
    - jsonPath: .spec.precedence
      name: Precedence
      priority: 1
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: AccessPolicy grants subjects the use of Models in its namespace,
          within limits.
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
            description: Spec is the grant.
            properties:
              isolateCache:
                description: |-
                  IsolateCache has the gateway set cache_salt, so that users, or the subjects of this policy, share no cached
                  prefix with anyone else. Default: all callers share the cache.
                enum:
                - User
                - Policy
                type: string
              limits:
                description: Limits all apply. Each counts over all the policy's Models
                  together.
                items:
                  description: Limit bounds use within a window of time.
                  properties:
                    inputTokens:
                      description: 'InputTokens bounds prompt tokens. Default: no
                        bound.'
                      format: int64
                      minimum: 1
                      type: integer
                    outputTokens:
                      description: 'OutputTokens bounds generated tokens. Default:
                        no bound.'
                      format: int64
                      minimum: 1
                      type: integer
                    per:
                      description: 'Per says who shares a counter: each key, each
                        user, or all the policy''s subjects. Default: User.'
                      enum:
                      - Key
                      - User
                      - Policy
                      type: string
                    requests:
                      description: 'Requests bounds requests. Default: no bound.'
                      format: int64
                      minimum: 1
                      type: integer
                    tokens:
                      description: 'Tokens bounds input and output tokens together.
                        Default: no bound.'
                      format: int64
                      minimum: 1
                      type: integer
                    window:
                      description: Window is the time after which the count starts
                        again, such as 1m or 24h.
                      maxLength: 32
                      type: string
                      x-kubernetes-validations:
                      - message: give a duration in ms, s, m or h, such as 90s or
                          1h30m; a day is 24h
                        rule: self.matches('^([0-9]{1,6}([.][0-9]{1,9})?(ms|s|m|h)){1,2}([0-9]{1,6}([.][0-9]{1,9})?(ms|s))?$')
                  required:
                  - window
                  type: object
                  x-kubernetes-validations:
                  - message: a limit needs tokens, inputTokens, outputTokens or requests
                    rule: has(self.tokens) || has(self.inputTokens) || has(self.outputTokens)
                      || has(self.requests)
                  - message: window must be at least 1s
                    rule: duration(self.window) >= duration('1s')
                maxItems: 16
                type: array
              models:
                description: Models are names of Models in this namespace; "*" is
                  all of them.
                items:
                  maxLength: 63
                  type: string
                  x-kubernetes-validations:
                  - message: give a Model's metadata.name, or * alone for all; served
                      names and patterns match nothing
                    rule: self.matches('^([*]|[a-z0-9]([-.a-z0-9]*[a-z0-9])?)$')
                maxItems: 4096
                minItems: 1
                type: array
              precedence:
                description: 'Precedence decides between policies that match one request;
                  the highest counts. Default: 0.'
                format: int32
                type: integer
              priority:
                description: 'Priority of the subjects'' requests in the gateway''s
                  queue. Default: the Model''s.'
                enum:
                - Critical
                - Standard
                - Sheddable
                type: string
              subjects:
                description: Subjects are who gets the grant.
                properties:
                  groups:
                    description: Groups are those of keys and tokens. system:authenticated
                      is every caller with a credential.
                    items:
                      type: string
                    type: array
                  users:
                    description: Users are owners of keys, OIDC users, or system:serviceaccount:NAMESPACE:NAME.
                    items:
                      type: string
                    type: array
                type: object
            required:
            - models
            - subjects
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources: {}
