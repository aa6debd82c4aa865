---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: operations.recua.dev
spec:
  group: recua.dev
  names:
    categories:
    - recua
    kind: Operation
    listKind: OperationList
    plural: operations
    shortNames:
    - rop
    singular: operation
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.model
      name: Model
      type: string
    - jsonPath: .spec.type
      name: Type
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.progress
      name: Progress
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.waitingFor
      name: Waiting for
      priority: 1
      type: string
    - jsonPath: .status.message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Operation is one tracked change to a Model. Operations on one
          Model run in turn, and every one ends.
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
            description: Spec is the change. It is immutable but for cancel.
            properties:
              cancel:
                description: 'Cancel ends the operation and undoes its change to the
                  spec. It cannot be unset. Default: false.'
                type: boolean
              deadline:
                description: 'Deadline is how long the operation may run before it
                  fails, counted from when it leaves the queue. Default: 30m.'
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: deadline must be at least 1s; every operation has one
                  rule: duration(self) >= duration('1s')
                - message: give a duration in ms, s, m or h, such as 90s or 1h30m;
                    a day is 24h
                  rule: self.matches('^([0-9]{1,6}([.][0-9]{1,9})?(ms|s|m|h)){1,2}([0-9]{1,6}([.][0-9]{1,9})?(ms|s))?$')
              expandVolume:
                description: ExpandVolume is the payload of an ExpandVolume.
                properties:
                  size:
                    anyOf:
                    - type: integer
                    - type: string
                    description: Size is the new size of each claim.
                    pattern: ^[+-]?([0-9]{1,19}(\.[0-9]{0,19})?|\.[0-9]{1,19})([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                    x-kubernetes-int-or-string: true
                required:
                - size
                type: object
              force:
                description: 'Force ends the Model''s earlier operations, without
                  undoing them, and runs at once. Default: false.'
                type: boolean
              model:
                description: Model is the name of a Model in this namespace.
                maxLength: 63
                minLength: 1
                type: string
              reconfigure:
                description: Reconfigure is the payload of a Reconfigure.
                minProperties: 1
                properties:
                  args:
                    description: Args replace the engine's arguments. An empty list
                      removes them.
                    items:
                      type: string
                    type: array
                  env:
                    description: Env sets variables by name.
                    items:
                      description: EnvVar represents an environment variable present
                        in a Container.
                      properties:
                        name:
                          description: |-
                            Name of the environment variable.
                            May consist of any printable ASCII characters except '='.
                          type: string
                        value:
                          description: |-
                            Variable references $(VAR_NAME) are expanded
                            using the previously defined environment variables in the container and
                            any service environment variables. If a variable cannot be resolved,
                            the reference in the input string will be unchanged. Double $$ are reduced
                            to a single $, which allows for escaping the $(VAR_NAME) syntax: i.e.
                            "$$(VAR_NAME)" will produce the string literal "$(VAR_NAME)".
                            Escaped references will never be expanded, regardless of whether the variable
                            exists or not.
                            Defaults to "".
                          type: string
                        valueFrom:
                          description: Source for the environment variable's value.
                            Cannot be used if value is not empty.
                          properties:
                            configMapKeyRef:
                              description: Selects a key of a ConfigMap.
                              properties:
                                key:
                                  description: |-
                                    The key to select from the ConfigMap's Data field.
                                    Keys in the BinaryData field are not currently propagated to container env vars.
                                  type: string
                                name:
                                  default: ""
                                  description: |-
                                    Name of the referent.
                                    This field is effectively required, but due to backwards compatibility is
                                    allowed to be empty. Instances of this type with an empty value here are
                                    almost certainly wrong.
                                    More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                                  type: string
                                optional:
                                  description: Specify whether the ConfigMap or its
                                    key must be defined
                                  type: boolean
                              required:
                              - key
                              type: object
                              x-kubernetes-map-type: atomic
                            fieldRef:
                              description: |-
                                Selects a field of the pod: supports metadata.name, metadata.namespace, `metadata.labels['<KEY>']`, `metadata.annotations['<KEY>']`,
                                spec.nodeName, spec.serviceAccountName, status.hostIP, status.podIP, status.podIPs.
                              properties:
                                apiVersion:
                                  description: Version of the schema the FieldPath
                                    is written in terms of, defaults to "v1".
                                  type: string
                                fieldPath:
                                  description: Path of the field to select in the
                                    specified API version.
                                  type: string
                              required:
                              - fieldPath
                              type: object
                              x-kubernetes-map-type: atomic
                            fileKeyRef:
                              description: |-
                                FileKeyRef selects a key of the env file.
                                Requires the EnvFiles feature gate to be enabled.
                              properties:
                                key:
                                  description: |-
                                    The key within the env file. An invalid key will prevent the pod from starting.
                                    The keys defined within a source may consist of any printable ASCII characters except '='.
                                    During Alpha stage of the EnvFiles feature gate, the key size is limited to 128 characters.
                                  type: string
                                optional:
                                  default: false
                                  description: |-
                                    Specify whether the file or its key must be defined. If the file or key
                                    does not exist, then the env var is not published.
                                    If optional is set to true and the specified key does not exist,
                                    the environment variable will not be set in the Pod's containers.

                                    If optional is set to false and the specified key does not exist,
                                    an error will be returned during Pod creation.
                                  type: boolean
                                path:
                                  description: |-
                                    The path within the volume from which to select the file.
                                    Must be relative and may not contain the '..' path or start with '..'.
                                  type: string
                                volumeName:
                                  description: The name of the volume mount containing
                                    the env file.
                                  type: string
                              required:
                              - key
                              - path
                              - volumeName
                              type: object
                              x-kubernetes-map-type: atomic
                            resourceFieldRef:
                              description: |-
                                Selects a resource of the container: only resources limits and requests
                                (limits.cpu, limits.memory, limits.ephemeral-storage, requests.cpu, requests.memory and requests.ephemeral-storage) are currently supported.
                              properties:
                                containerName:
                                  description: 'Container name: required for volumes,
                                    optional for env vars'
                                  type: string
                                divisor:
                                  anyOf:
                                  - type: integer
                                  - type: string
                                  description: Specifies the output format of the
                                    exposed resources, defaults to "1"
                                  pattern: ^[+-]?([0-9]{1,19}(\.[0-9]{0,19})?|\.[0-9]{1,19})([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                                  x-kubernetes-int-or-string: true
                                resource:
                                  description: 'Required: resource to select'
                                  type: string
                              required:
                              - resource
                              type: object
                              x-kubernetes-map-type: atomic
                            secretKeyRef:
                              description: Selects a key of a secret in the pod's
                                namespace
                              properties:
                                key:
                                  description: The key of the secret to select from.  Must
                                    be a valid secret key.
                                  type: string
                                name:
                                  default: ""
                                  description: |-
                                    Name of the referent.
                                    This field is effectively required, but due to backwards compatibility is
                                    allowed to be empty. Instances of this type with an empty value here are
                                    almost certainly wrong.
                                    More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                                  type: string
                                optional:
                                  description: Specify whether the Secret or its key
                                    must be defined
                                  type: boolean
                              required:
                              - key
                              type: object
                              x-kubernetes-map-type: atomic
                          type: object
                      required:
                      - name
                      type: object
                    type: array
                  unsetEnv:
                    description: UnsetEnv removes variables by name.
                    items:
                      type: string
                    type: array
                type: object
              replaceReplica:
                description: ReplaceReplica is the payload of a ReplaceReplica.
                properties:
                  name:
                    description: Name of the Replica.
                    maxLength: 63
                    minLength: 1
                    type: string
                required:
                - name
                type: object
              resize:
                description: 'Resize is the payload of a Resize: the resources to
                  change. Others keep their values.'
                properties:
                  claims:
                    description: |-
                      Claims lists the names of resources, defined in spec.resourceClaims,
                      that are used by this container.

                      This field depends on the
                      DynamicResourceAllocation feature gate.

                      This field is immutable. It can only be set for containers.
                    items:
                      description: ResourceClaim references one entry in PodSpec.ResourceClaims.
                      properties:
                        name:
                          description: |-
                            Name must match the name of one entry in pod.spec.resourceClaims of
                            the Pod where this field is used. It makes that resource available
                            inside a container.
                          type: string
                        request:
                          description: |-
                            Request is the name chosen for a request in the referenced claim.
                            If empty, everything from the claim is made available, otherwise
                            only the result of this request.
                          type: string
                      required:
                      - name
                      type: object
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  limits:
                    additionalProperties:
                      anyOf:
                      - type: integer
                      - type: string
                      pattern: ^[+-]?([0-9]{1,19}(\.[0-9]{0,19})?|\.[0-9]{1,19})([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                      x-kubernetes-int-or-string: true
                    description: |-
                      Limits describes the maximum amount of compute resources allowed.
                      More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/
                    type: object
                  requests:
                    additionalProperties:
                      anyOf:
                      - type: integer
                      - type: string
                      pattern: ^[+-]?([0-9]{1,19}(\.[0-9]{0,19})?|\.[0-9]{1,19})([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                      x-kubernetes-int-or-string: true
                    description: |-
                      Requests describes the minimum amount of compute resources required.
                      If Requests is omitted for a container, it defaults to Limits if that is explicitly specified,
                      otherwise to an implementation-defined value. Requests cannot exceed Limits.
                      More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/
                    type: object
                type: object
              role:
                description: |-
                  Role set to prefill aims a Scale, Resize, ExpandVolume or Reconfigure at the prefill role. Default: the role
                  that spec.replicas counts.
                enum:
                - serve
                - prefill
                - decode
                type: string
              rollback:
                description: Rollback is the optional payload of a Rollback.
                properties:
                  to:
                    description: |-
                      To is the revision's number. Default: the last that was rolled out in full or, if that is the present one, the
                      one before.
                    format: int64
                    minimum: 1
                    type: integer
                type: object
              scale:
                description: Scale is the payload of a Scale.
                minProperties: 1
                properties:
                  addNodes:
                    description: 'AddNodes changes the number of nodes in each copy
                      by this much; negative removes. Default: 0.'
                    format: int32
                    maximum: 1023
                    minimum: -1023
                    type: integer
                  max:
                    description: 'Max is the autoscaler''s new upper bound. Default:
                      unchanged.'
                    format: int32
                    maximum: 4096
                    minimum: 1
                    type: integer
                  min:
                    description: 'Min is the autoscaler''s new lower bound. Default:
                      unchanged.'
                    format: int32
                    maximum: 4096
                    minimum: 0
                    type: integer
                  nodes:
                    description: 'Nodes is the new number of nodes in each copy. Default:
                      unchanged.'
                    format: int32
                    maximum: 1024
                    minimum: 1
                    type: integer
                  replicas:
                    description: 'Replicas is the new number of copies. Default: unchanged.'
                    format: int32
                    maximum: 4096
                    minimum: 0
                    type: integer
                type: object
                x-kubernetes-validations:
                - message: min must not exceed max
                  rule: '!has(self.min) || !has(self.max) || self.min <= self.max'
              ttl:
                description: 'TTL is how long the operation is kept once it has ended.
                  Default: 168h.'
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: give a duration in ms, s, m or h, such as 90s or 1h30m;
                    a day is 24h
                  rule: self.matches('^([0-9]{1,6}([.][0-9]{1,9})?(ms|s|m|h)){1,2}([0-9]{1,6}([.][0-9]{1,9})?(ms|s))?$')
              type:
                description: |-
                  Type is the kind of change. Restart, Stop, Start and Promote take no payload; each other type takes the field of
                  its own name.
                enum:
                - Restart
                - Stop
                - Start
                - Scale
                - Resize
                - ExpandVolume
                - Upgrade
                - Reconfigure
                - Rollback
                - Promote
                - ReplaceReplica
                type: string
              upgrade:
                description: Upgrade is the payload of an Upgrade.
                minProperties: 1
                properties:
                  canaryPercent:
                    description: |-
                      CanaryPercent holds the new revision at this share of the traffic until a Promote or a Rollback. Default: the
                      Model's rollout.canaryPercent.
                    format: int32
                    maximum: 100
                    minimum: 1
                    type: integer
                  image:
                    description: 'Image is the new engine image. Default: unchanged.'
                    type: string
                  source:
                    description: 'Source is the new source of weights. Default: unchanged.'
                    maxLength: 2048
                    type: string
                type: object
            required:
            - model
            - type
            type: object
            x-kubernetes-validations:
            - message: type Scale needs spec.scale, and no other type may have it
              rule: has(self.scale) == (self.type == 'Scale')
            - message: type Resize needs spec.resize, and no other type may have it
              rule: has(self.resize) == (self.type == 'Resize')
            - message: type ExpandVolume needs spec.expandVolume, and no other type
                may have it
              rule: has(self.expandVolume) == (self.type == 'ExpandVolume')
            - message: type Upgrade needs spec.upgrade, and no other type may have
                it
              rule: has(self.upgrade) == (self.type == 'Upgrade')
            - message: type Reconfigure needs spec.reconfigure, and no other type
                may have it
              rule: has(self.reconfigure) == (self.type == 'Reconfigure')
            - message: type ReplaceReplica needs spec.replaceReplica, and no other
                type may have it
              rule: has(self.replaceReplica) == (self.type == 'ReplaceReplica')
            - message: only type Rollback may have spec.rollback
              rule: '!has(self.rollback) || self.type == ''Rollback'''
            - message: only Scale, Resize, ExpandVolume and Reconfigure take a role
              rule: '!has(self.role) || self.type in [''Scale'', ''Resize'', ''ExpandVolume'',
                ''Reconfigure'']'
            - message: give scale.nodes or scale.addNodes, not both
              rule: '!has(self.scale) || !(has(self.scale.nodes) && has(self.scale.addNodes))'
            - message: give scale.replicas for a fixed number, or min and max for
                the autoscaler; not both
              rule: '!has(self.scale) || !has(self.scale.replicas) || !(has(self.scale.min)
                || has(self.scale.max))'
            - message: an Operation is immutable but for cancel; create another
              rule: 'self.model == oldSelf.model && self.type == oldSelf.type && (has(self.role)
                ? has(oldSelf.role) && self.role == oldSelf.role : !has(oldSelf.role))
                && (has(self.deadline) ? has(oldSelf.deadline) && self.deadline ==
                oldSelf.deadline : !has(oldSelf.deadline)) && (has(self.ttl) ? has(oldSelf.ttl)
                && self.ttl == oldSelf.ttl : !has(oldSelf.ttl)) && self.?force.orValue(false)
                == oldSelf.?force.orValue(false)'
            - message: an Operation is immutable but for cancel; create another
              rule: '(has(self.scale) ? has(oldSelf.scale) && self.scale == oldSelf.scale
                : !has(oldSelf.scale)) && (has(self.upgrade) ? has(oldSelf.upgrade)
                && self.upgrade == oldSelf.upgrade : !has(oldSelf.upgrade)) && (has(self.rollback)
                ? has(oldSelf.rollback) && self.rollback == oldSelf.rollback : !has(oldSelf.rollback))
                && (has(self.replaceReplica) ? has(oldSelf.replaceReplica) && self.replaceReplica
                == oldSelf.replaceReplica : !has(oldSelf.replaceReplica))'
            - message: an Operation is immutable but for cancel; create another
              rule: '(has(self.resize) ? has(oldSelf.resize) && self.resize == oldSelf.resize
                : !has(oldSelf.resize)) && (has(self.expandVolume) ? has(oldSelf.expandVolume)
                && self.expandVolume == oldSelf.expandVolume : !has(oldSelf.expandVolume))
                && (has(self.reconfigure) ? has(oldSelf.reconfigure) && self.reconfigure
                == oldSelf.reconfigure : !has(oldSelf.reconfigure))'
            - message: cancel cannot be unset
              rule: '!oldSelf.?cancel.orValue(false) || self.?cancel.orValue(false)'
          status:
            description: Status is how far it has come.
            properties:
              change:
                description: Change is what the operation does to the Model.
                properties:
                  applied:
                    description: Applied is true once the Model has been seen with
                      the change.
                    type: boolean
                  patch:
                    description: Patch is the change, as a JSON merge patch of the
                      Model.
                    type: string
                  undo:
                    description: Undo is the JSON merge patch that takes it back.
                    type: string
                required:
                - patch
                - undo
                type: object
              endedAt:
                description: EndedAt is when it ended.
                format: date-time
                pattern: ^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]+)?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$
                type: string
              message:
                description: Message says how it ended.
                type: string
              phase:
                description: Phase is Pending, Running, Succeeded, Failed or Cancelled.
                type: string
              previous:
                description: Previous holds the values from before the change.
                properties:
                  expandVolume:
                    description: ExpandVolume is the payload of an ExpandVolume.
                    properties:
                      size:
                        anyOf:
                        - type: integer
                        - type: string
                        description: Size is the new size of each claim.
                        pattern: ^[+-]?([0-9]{1,19}(\.[0-9]{0,19})?|\.[0-9]{1,19})([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                        x-kubernetes-int-or-string: true
                    required:
                    - size
                    type: object
                  reconfigure:
                    description: Reconfigure is the payload of a Reconfigure.
                    minProperties: 1
                    properties:
                      args:
                        description: Args replace the engine's arguments. An empty
                          list removes them.
                        items:
                          type: string
                        type: array
                      env:
                        description: Env sets variables by name.
                        items:
                          description: EnvVar represents an environment variable present
                            in a Container.
                          properties:
                            name:
                              description: |-
                                Name of the environment variable.
                                May consist of any printable ASCII characters except '='.
                              type: string
                            value:
                              description: |-
                                Variable references $(VAR_NAME) are expanded
                                using the previously defined environment variables in the container and
                                any service environment variables. If a variable cannot be resolved,
                                the reference in the input string will be unchanged. Double $$ are reduced
                                to a single $, which allows for escaping the $(VAR_NAME) syntax: i.e.
                                "$$(VAR_NAME)" will produce the string literal "$(VAR_NAME)".
                                Escaped references will never be expanded, regardless of whether the variable
                                exists or not.
                                Defaults to "".
                              type: string
                            valueFrom:
                              description: Source for the environment variable's value.
                                Cannot be used if value is not empty.
                              properties:
                                configMapKeyRef:
                                  description: Selects a key of a ConfigMap.
                                  properties:
                                    key:
                                      description: |-
                                        The key to select from the ConfigMap's Data field.
                                        Keys in the BinaryData field are not currently propagated to container env vars.
                                      type: string
                                    name:
                                      default: ""
                                      description: |-
                                        Name of the referent.
                                        This field is effectively required, but due to backwards compatibility is
                                        allowed to be empty. Instances of this type with an empty value here are
                                        almost certainly wrong.
                                        More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                                      type: string
                                    optional:
                                      description: Specify whether the ConfigMap or
                                        its key must be defined
                                      type: boolean
                                  required:
                                  - key
                                  type: object
                                  x-kubernetes-map-type: atomic
                                fieldRef:
                                  description: |-
                                    Selects a field of the pod: supports metadata.name, metadata.namespace, `metadata.labels['<KEY>']`, `metadata.annotations['<KEY>']`,
                                    spec.nodeName, spec.serviceAccountName, status.hostIP, status.podIP, status.podIPs.
                                  properties:
                                    apiVersion:
                                      description: Version of the schema the FieldPath
                                        is written in terms of, defaults to "v1".
                                      type: string
                                    fieldPath:
                                      description: Path of the field to select in
                                        the specified API version.
                                      type: string
                                  required:
                                  - fieldPath
                                  type: object
                                  x-kubernetes-map-type: atomic
                                fileKeyRef:
                                  description: |-
                                    FileKeyRef selects a key of the env file.
                                    Requires the EnvFiles feature gate to be enabled.
                                  properties:
                                    key:
                                      description: |-
                                        The key within the env file. An invalid key will prevent the pod from starting.
                                        The keys defined within a source may consist of any printable ASCII characters except '='.
                                        During Alpha stage of the EnvFiles feature gate, the key size is limited to 128 characters.
                                      type: string
                                    optional:
                                      default: false
                                      description: |-
                                        Specify whether the file or its key must be defined. If the file or key
                                        does not exist, then the env var is not published.
                                        If optional is set to true and the specified key does not exist,
                                        the environment variable will not be set in the Pod's containers.

                                        If optional is set to false and the specified key does not exist,
                                        an error will be returned during Pod creation.
                                      type: boolean
                                    path:
                                      description: |-
                                        The path within the volume from which to select the file.
                                        Must be relative and may not contain the '..' path or start with '..'.
                                      type: string
                                    volumeName:
                                      description: The name of the volume mount containing
                                        the env file.
                                      type: string
                                  required:
                                  - key
                                  - path
                                  - volumeName
                                  type: object
                                  x-kubernetes-map-type: atomic
                                resourceFieldRef:
                                  description: |-
                                    Selects a resource of the container: only resources limits and requests
                                    (limits.cpu, limits.memory, limits.ephemeral-storage, requests.cpu, requests.memory and requests.ephemeral-storage) are currently supported.
                                  properties:
                                    containerName:
                                      description: 'Container name: required for volumes,
                                        optional for env vars'
                                      type: string
                                    divisor:
                                      anyOf:
                                      - type: integer
                                      - type: string
                                      description: Specifies the output format of
                                        the exposed resources, defaults to "1"
                                      pattern: ^[+-]?([0-9]{1,19}(\.[0-9]{0,19})?|\.[0-9]{1,19})([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                                      x-kubernetes-int-or-string: true
                                    resource:
                                      description: 'Required: resource to select'
                                      type: string
                                  required:
                                  - resource
                                  type: object
                                  x-kubernetes-map-type: atomic
                                secretKeyRef:
                                  description: Selects a key of a secret in the pod's
                                    namespace
                                  properties:
                                    key:
                                      description: The key of the secret to select
                                        from.  Must be a valid secret key.
                                      type: string
                                    name:
                                      default: ""
                                      description: |-
                                        Name of the referent.
                                        This field is effectively required, but due to backwards compatibility is
                                        allowed to be empty. Instances of this type with an empty value here are
                                        almost certainly wrong.
                                        More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names
                                      type: string
                                    optional:
                                      description: Specify whether the Secret or its
                                        key must be defined
                                      type: boolean
                                  required:
                                  - key
                                  type: object
                                  x-kubernetes-map-type: atomic
                              type: object
                          required:
                          - name
                          type: object
                        type: array
                      unsetEnv:
                        description: UnsetEnv removes variables by name.
                        items:
                          type: string
                        type: array
                    type: object
                  replaceReplica:
                    description: ReplaceReplica is the payload of a ReplaceReplica.
                    properties:
                      name:
                        description: Name of the Replica.
                        maxLength: 63
                        minLength: 1
                        type: string
                    required:
                    - name
                    type: object
                  resize:
                    description: 'Resize is the payload of a Resize: the resources
                      to change. Others keep their values.'
                    properties:
                      claims:
                        description: |-
                          Claims lists the names of resources, defined in spec.resourceClaims,
                          that are used by this container.

                          This field depends on the
                          DynamicResourceAllocation feature gate.

                          This field is immutable. It can only be set for containers.
                        items:
                          description: ResourceClaim references one entry in PodSpec.ResourceClaims.
                          properties:
                            name:
                              description: |-
                                Name must match the name of one entry in pod.spec.resourceClaims of
                                the Pod where this field is used. It makes that resource available
                                inside a container.
                              type: string
                            request:
                              description: |-
                                Request is the name chosen for a request in the referenced claim.
                                If empty, everything from the claim is made available, otherwise
                                only the result of this request.
                              type: string
                          required:
                          - name
                          type: object
                        type: array
                        x-kubernetes-list-map-keys:
                        - name
                        x-kubernetes-list-type: map
                      limits:
                        additionalProperties:
                          anyOf:
                          - type: integer
                          - type: string
                          pattern: ^[+-]?([0-9]{1,19}(\.[0-9]{0,19})?|\.[0-9]{1,19})([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                          x-kubernetes-int-or-string: true
                        description: |-
                          Limits describes the maximum amount of compute resources allowed.
                          More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/
                        type: object
                      requests:
                        additionalProperties:
                          anyOf:
                          - type: integer
                          - type: string
                          pattern: ^[+-]?([0-9]{1,19}(\.[0-9]{0,19})?|\.[0-9]{1,19})([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                          x-kubernetes-int-or-string: true
                        description: |-
                          Requests describes the minimum amount of compute resources required.
                          If Requests is omitted for a container, it defaults to Limits if that is explicitly specified,
                          otherwise to an implementation-defined value. Requests cannot exceed Limits.
                          More info: https://kubernetes.io/docs/concepts/configuration/manage-resources-containers/
                        type: object
                    type: object
                  rollback:
                    description: Rollback is the optional payload of a Rollback.
                    properties:
                      to:
                        description: |-
                          To is the revision's number. Default: the last that was rolled out in full or, if that is the present one, the
                          one before.
                        format: int64
                        minimum: 1
                        type: integer
                    type: object
                  scale:
                    description: Scale is the payload of a Scale.
                    minProperties: 1
                    properties:
                      addNodes:
                        description: 'AddNodes changes the number of nodes in each
                          copy by this much; negative removes. Default: 0.'
                        format: int32
                        maximum: 1023
                        minimum: -1023
                        type: integer
                      max:
                        description: 'Max is the autoscaler''s new upper bound. Default:
                          unchanged.'
                        format: int32
                        maximum: 4096
                        minimum: 1
                        type: integer
                      min:
                        description: 'Min is the autoscaler''s new lower bound. Default:
                          unchanged.'
                        format: int32
                        maximum: 4096
                        minimum: 0
                        type: integer
                      nodes:
                        description: 'Nodes is the new number of nodes in each copy.
                          Default: unchanged.'
                        format: int32
                        maximum: 1024
                        minimum: 1
                        type: integer
                      replicas:
                        description: 'Replicas is the new number of copies. Default:
                          unchanged.'
                        format: int32
                        maximum: 4096
                        minimum: 0
                        type: integer
                    type: object
                    x-kubernetes-validations:
                    - message: min must not exceed max
                      rule: '!has(self.min) || !has(self.max) || self.min <= self.max'
                  upgrade:
                    description: Upgrade is the payload of an Upgrade.
                    minProperties: 1
                    properties:
                      canaryPercent:
                        description: |-
                          CanaryPercent holds the new revision at this share of the traffic until a Promote or a Rollback. Default: the
                          Model's rollout.canaryPercent.
                        format: int32
                        maximum: 100
                        minimum: 1
                        type: integer
                      image:
                        description: 'Image is the new engine image. Default: unchanged.'
                        type: string
                      source:
                        description: 'Source is the new source of weights. Default:
                          unchanged.'
                        maxLength: 2048
                        type: string
                    type: object
                type: object
              progress:
                description: Progress is n/m rows done.
                type: string
              rows:
                description: Rows has one entry for each replica or claim.
                items:
                  description: OperationRow is the state of one replica or claim in
                    an Operation.
                  properties:
                    done:
                      description: Done is true once it is as the operation wants
                        it.
                      type: boolean
                    name:
                      description: Name of the replica or claim.
                      type: string
                    state:
                      description: State says where it stands.
                      type: string
                  required:
                  - done
                  - name
                  type: object
                type: array
              sequence:
                description: Sequence is the operation's place in its Model's queue.
                format: int64
                type: integer
              startedAt:
                description: StartedAt is when the operation left the queue.
                format: date-time
                pattern: ^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]+)?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$
                type: string
              waitingFor:
                description: WaitingFor says what holds the operation up.
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
