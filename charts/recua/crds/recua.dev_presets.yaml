---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: presets.recua.dev
spec:
  group: recua.dev
  names:
    categories:
    - recua
    kind: Preset
    listKind: PresetList
    plural: presets
    shortNames:
    - rpreset
    singular: preset
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.engine.type
      name: Engine
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Preset holds settings that Models share. One in recua-system
          serves every namespace.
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
            description: Spec is any part of a Model's spec but replicas, presets,
              stopped and terminationPolicy.
            properties:
              adapters:
                description: Adapters are LoRA adapters, each served under its own
                  name.
                items:
                  description: Adapter is a LoRA adapter.
                  properties:
                    name:
                      description: Name is what clients send as "model" to use the
                        adapter.
                      maxLength: 253
                      minLength: 1
                      type: string
                    priority:
                      description: 'Priority of requests for this adapter. Default:
                        the Model''s.'
                      enum:
                      - Critical
                      - Standard
                      - Sheddable
                      type: string
                    source:
                      description: Source is where the adapter's weights are, in any
                        form that a Model's source takes.
                      maxLength: 2048
                      pattern: ^(hf|s3|oci|https?|pvc|file)://.+
                      type: string
                  required:
                  - name
                  - source
                  type: object
                maxItems: 1024
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              auth:
                description: |-
                  Auth set to None lets anyone call this Model, also on a gateway that requires keys. Required leaves it to the
                  gateway, so one that runs with --auth none still asks for no key. Default: Required.
                enum:
                - Required
                - None
                type: string
              autoscaling:
                description: Autoscaling lets demand set the number of replicas, in
                  place of spec.replicas.
                properties:
                  idleAfter:
                    description: 'IdleAfter is how long a Model with min 0 keeps its
                      last replica without a request. Default: 5m.'
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: give a duration in ms, s, m or h, such as 90s or 1h30m;
                        a day is 24h
                      rule: self.matches('^([0-9]{1,6}([.][0-9]{1,9})?(ms|s|m|h)){1,2}([0-9]{1,6}([.][0-9]{1,9})?(ms|s))?$')
                  max:
                    description: 'Max is the most replicas. Default: min, and at least
                      1.'
                    format: int32
                    maximum: 4096
                    minimum: 1
                    type: integer
                  min:
                    description: 'Min is the fewest replicas. With 0 the Model goes
                      idle, and the next request wakes it. Default: 1.'
                    format: int32
                    maximum: 4096
                    minimum: 0
                    type: integer
                  scaleDownAfter:
                    description: 'ScaleDownAfter is how long demand must stay low
                      before a replica is removed. Default: 5m, or idleAfter if shorter.'
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: give a duration in ms, s, m or h, such as 90s or 1h30m;
                        a day is 24h
                      rule: self.matches('^([0-9]{1,6}([.][0-9]{1,9})?(ms|s|m|h)){1,2}([0-9]{1,6}([.][0-9]{1,9})?(ms|s))?$')
                  targetConcurrency:
                    description: |-
                      TargetConcurrency is the number of running and queued requests to aim at for each replica. Default: 16,
                      and 4 for prefill.
                    format: int32
                    minimum: 1
                    type: integer
                type: object
                x-kubernetes-validations:
                - message: min must not exceed max
                  rule: '!has(self.min) || !has(self.max) || self.min <= self.max'
              engine:
                description: Engine is the server that runs the model.
                properties:
                  args:
                    description: Args are added after Recua's own arguments. They
                      replace a Preset's.
                    items:
                      type: string
                    type: array
                  command:
                    description: |-
                      Command starts a custom engine, which is ready once its health path answers 200; $(HOST), $(PORT), $(MODEL_NAME)
                      and $(MODEL_PATH) expand. For another engine it replaces only the program, and Recua's arguments follow.
                    items:
                      type: string
                    type: array
                  env:
                    description: Env is as a container's, and merges with a Preset's
                      by name.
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
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  healthPath:
                    description: 'HealthPath is where a custom engine answers 200
                      once it is ready. Default: /health.'
                    pattern: ^/
                    type: string
                  image:
                    description: 'Image holds the engine. Kubernetes only. Default:
                      a pinned one for each engine.'
                    type: string
                  lora:
                    description: |-
                      LoRA starts vLLM or SGLang able to load adapters, so that the first one too is added with no restart. It costs some
                      GPU memory. A replica that starts with adapters is always able to. Default: false.
                    type: boolean
                  type:
                    description: |-
                      Type of engine. custom is any OpenAI-compatible server; sim is simulated and runs no model; none is a bare Ray
                      cluster. Default: chosen from the weights and resources.
                    enum:
                    - vllm
                    - sglang
                    - llamacpp
                    - transformers
                    - sim
                    - custom
                    - none
                    type: string
                type: object
              expose:
                description: Expose attaches the Model to Gateway API gateways. Kubernetes
                  only.
                properties:
                  gateways:
                    description: Gateways get an HTTPRoute that Recua makes.
                    items:
                      description: GatewayRef names a Gateway, or one of its listeners.
                      properties:
                        name:
                          description: Name of the Gateway.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                          type: string
                        namespace:
                          description: 'Namespace of the Gateway. Default: the Model''s.'
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                        sectionName:
                          description: 'SectionName is the listener. Default: all
                            that accept the route.'
                          maxLength: 253
                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                          type: string
                      required:
                      - name
                      type: object
                    maxItems: 32
                    type: array
                  routes:
                    description: Routes names your own HTTPRoutes in this namespace,
                      whose state and URLs status then shows.
                    items:
                      maxLength: 253
                      pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                      type: string
                    maxItems: 32
                    type: array
                type: object
                x-kubernetes-validations:
                - message: give gateways, for a route that Recua makes, or routes,
                    for your own; not both
                  rule: '!(has(self.gateways) && has(self.routes))'
              external:
                description: External names servers that Recua routes to but does
                  not run, in place of source and engine.
                properties:
                  credential:
                    description: Credential is the provider's API key.
                    properties:
                      key:
                        description: 'Key within the Secret. Default: api-key.'
                        maxLength: 253
                        pattern: ^[-._a-zA-Z0-9]+$
                        type: string
                      name:
                        description: Name of the Secret.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                    required:
                    - name
                    type: object
                  model:
                    description: 'Model is the name that the servers know the model
                      by. Default: the served name.'
                    maxLength: 2048
                    type: string
                  urls:
                    description: URLs are the servers' base addresses, such as http://host:8000.
                    items:
                      maxLength: 2048
                      pattern: ^https?://[^/]+
                      type: string
                    maxItems: 1024
                    minItems: 1
                    type: array
                required:
                - urls
                type: object
              gang:
                description: Gang has a batch scheduler place all nodes of a copy
                  or none. Kubernetes only.
                properties:
                  queue:
                    description: 'Queue is Kueue''s LocalQueue or Volcano''s Queue.
                      Default: default.'
                    maxLength: 63
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                  scheduler:
                    description: Scheduler that admits the group.
                    enum:
                    - Kueue
                    - Volcano
                    type: string
                required:
                - scheduler
                type: object
              nodes:
                description: 'Nodes is the number of pods or processes that make up
                  one copy. Default: 1.'
                format: int32
                maximum: 1024
                minimum: 1
                type: integer
              parallelism:
                description: Parallelism says how one copy is spread over its GPUs.
                properties:
                  data:
                    description: 'Data is the number of data-parallel ranks. Default:
                      1.'
                    format: int32
                    maximum: 8192
                    minimum: 1
                    type: integer
                  expert:
                    description: 'Expert spreads the experts of a mixture over the
                      ranks. Default: false.'
                    type: boolean
                  pipeline:
                    description: 'Pipeline is the number of stages that the layers
                      are divided into. Default: 1.'
                    format: int32
                    maximum: 8192
                    minimum: 1
                    type: integer
                  tensor:
                    description: 'Tensor is the number of GPUs that share each layer.
                      Default: all that pipeline and data leave.'
                    format: int32
                    maximum: 8192
                    minimum: 1
                    type: integer
                type: object
              podTemplate:
                description: PodTemplate, with metadata and spec, is merged into each
                  pod last. The engine's container is "main". Kubernetes only.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              prefill:
                description: Prefill splits prefill from decode. The workload fields
                  above then describe the decode role.
                properties:
                  autoscaling:
                    description: |-
                      Autoscaling lets prefill pressure set the number of prefill replicas. One stays while decode has any, whatever
                      min and idleAfter say.
                    properties:
                      idleAfter:
                        description: 'IdleAfter is how long a Model with min 0 keeps
                          its last replica without a request. Default: 5m.'
                        maxLength: 32
                        type: string
                        x-kubernetes-validations:
                        - message: give a duration in ms, s, m or h, such as 90s or
                            1h30m; a day is 24h
                          rule: self.matches('^([0-9]{1,6}([.][0-9]{1,9})?(ms|s|m|h)){1,2}([0-9]{1,6}([.][0-9]{1,9})?(ms|s))?$')
                      max:
                        description: 'Max is the most replicas. Default: min, and
                          at least 1.'
                        format: int32
                        maximum: 4096
                        minimum: 1
                        type: integer
                      min:
                        description: 'Min is the fewest replicas. With 0 the Model
                          goes idle, and the next request wakes it. Default: 1.'
                        format: int32
                        maximum: 4096
                        minimum: 0
                        type: integer
                      scaleDownAfter:
                        description: 'ScaleDownAfter is how long demand must stay
                          low before a replica is removed. Default: 5m, or idleAfter
                          if shorter.'
                        maxLength: 32
                        type: string
                        x-kubernetes-validations:
                        - message: give a duration in ms, s, m or h, such as 90s or
                            1h30m; a day is 24h
                          rule: self.matches('^([0-9]{1,6}([.][0-9]{1,9})?(ms|s|m|h)){1,2}([0-9]{1,6}([.][0-9]{1,9})?(ms|s))?$')
                      targetConcurrency:
                        description: |-
                          TargetConcurrency is the number of running and queued requests to aim at for each replica. Default: 16,
                          and 4 for prefill.
                        format: int32
                        minimum: 1
                        type: integer
                    type: object
                    x-kubernetes-validations:
                    - message: min must not exceed max
                      rule: '!has(self.min) || !has(self.max) || self.min <= self.max'
                  engine:
                    description: Engine is the server that runs the model.
                    properties:
                      args:
                        description: Args are added after Recua's own arguments. They
                          replace a Preset's.
                        items:
                          type: string
                        type: array
                      command:
                        description: |-
                          Command starts a custom engine, which is ready once its health path answers 200; $(HOST), $(PORT), $(MODEL_NAME)
                          and $(MODEL_PATH) expand. For another engine it replaces only the program, and Recua's arguments follow.
                        items:
                          type: string
                        type: array
                      env:
                        description: Env is as a container's, and merges with a Preset's
                          by name.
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
                        x-kubernetes-list-map-keys:
                        - name
                        x-kubernetes-list-type: map
                      healthPath:
                        description: 'HealthPath is where a custom engine answers
                          200 once it is ready. Default: /health.'
                        pattern: ^/
                        type: string
                      image:
                        description: 'Image holds the engine. Kubernetes only. Default:
                          a pinned one for each engine.'
                        type: string
                      lora:
                        description: |-
                          LoRA starts vLLM or SGLang able to load adapters, so that the first one too is added with no restart. It costs some
                          GPU memory. A replica that starts with adapters is always able to. Default: false.
                        type: boolean
                      type:
                        description: |-
                          Type of engine. custom is any OpenAI-compatible server; sim is simulated and runs no model; none is a bare Ray
                          cluster. Default: chosen from the weights and resources.
                        enum:
                        - vllm
                        - sglang
                        - llamacpp
                        - transformers
                        - sim
                        - custom
                        - none
                        type: string
                    type: object
                  gang:
                    description: Gang has a batch scheduler place all nodes of a copy
                      or none. Kubernetes only.
                    properties:
                      queue:
                        description: 'Queue is Kueue''s LocalQueue or Volcano''s Queue.
                          Default: default.'
                        maxLength: 63
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                      scheduler:
                        description: Scheduler that admits the group.
                        enum:
                        - Kueue
                        - Volcano
                        type: string
                    required:
                    - scheduler
                    type: object
                  nodes:
                    description: 'Nodes is the number of pods or processes that make
                      up one copy. Default: 1.'
                    format: int32
                    maximum: 1024
                    minimum: 1
                    type: integer
                  parallelism:
                    description: Parallelism says how one copy is spread over its
                      GPUs.
                    properties:
                      data:
                        description: 'Data is the number of data-parallel ranks. Default:
                          1.'
                        format: int32
                        maximum: 8192
                        minimum: 1
                        type: integer
                      expert:
                        description: 'Expert spreads the experts of a mixture over
                          the ranks. Default: false.'
                        type: boolean
                      pipeline:
                        description: 'Pipeline is the number of stages that the layers
                          are divided into. Default: 1.'
                        format: int32
                        maximum: 8192
                        minimum: 1
                        type: integer
                      tensor:
                        description: 'Tensor is the number of GPUs that share each
                          layer. Default: all that pipeline and data leave.'
                        format: int32
                        maximum: 8192
                        minimum: 1
                        type: integer
                    type: object
                  podTemplate:
                    description: PodTemplate, with metadata and spec, is merged into
                      each pod last. The engine's container is "main". Kubernetes
                      only.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  ray:
                    description: Ray makes the copy a Ray cluster.
                    properties:
                      customResources:
                        additionalProperties:
                          anyOf:
                          - type: integer
                          - type: string
                          pattern: ^[+-]?([0-9]{1,19}(\.[0-9]{0,19})?|\.[0-9]{1,19})([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                          x-kubernetes-int-or-string: true
                        description: CustomResources are the Ray resources that the
                          head and the fixed nodes offer.
                        type: object
                      idleTimeout:
                        description: 'IdleTimeout is how long a worker may be idle
                          before it is removed. Default: 60s.'
                        maxLength: 32
                        type: string
                        x-kubernetes-validations:
                        - message: give a duration in ms, s, m or h, such as 90s or
                            1h30m; a day is 24h
                          rule: self.matches('^([0-9]{1,6}([.][0-9]{1,9})?(ms|s|m|h)){1,2}([0-9]{1,6}([.][0-9]{1,9})?(ms|s))?$')
                      joinTimeout:
                        description: 'JoinTimeout is how long a worker waits for the
                          head, and the head for the fixed nodes. Default: 10m.'
                        maxLength: 32
                        type: string
                        x-kubernetes-validations:
                        - message: give a duration in ms, s, m or h, such as 90s or
                            1h30m; a day is 24h
                          rule: self.matches('^([0-9]{1,6}([.][0-9]{1,9})?(ms|s|m|h)){1,2}([0-9]{1,6}([.][0-9]{1,9})?(ms|s))?$')
                      service:
                        description: 'Service opens the head''s dashboard and client
                          ports behind a Service. Kubernetes only. Default: false.'
                        type: boolean
                      startParams:
                        additionalProperties:
                          type: string
                        description: StartParams are flags of ray start on the head,
                          without the dashes. They win over derived ones.
                        type: object
                      workerGroups:
                        description: WorkerGroups grow and shrink with the demand
                          that the head reports.
                        items:
                          description: RayWorkerGroup is a set of like Ray workers.
                          properties:
                            customResources:
                              additionalProperties:
                                anyOf:
                                - type: integer
                                - type: string
                                pattern: ^[+-]?([0-9]{1,19}(\.[0-9]{0,19})?|\.[0-9]{1,19})([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                                x-kubernetes-int-or-string: true
                              description: CustomResources are the Ray resources that
                                each worker offers.
                              type: object
                            idleTimeout:
                              description: 'IdleTimeout is how long a worker of this
                                group may be idle before it is removed. Default: ray.idleTimeout.'
                              maxLength: 32
                              type: string
                              x-kubernetes-validations:
                              - message: give a duration in ms, s, m or h, such as
                                  90s or 1h30m; a day is 24h
                                rule: self.matches('^([0-9]{1,6}([.][0-9]{1,9})?(ms|s|m|h)){1,2}([0-9]{1,6}([.][0-9]{1,9})?(ms|s))?$')
                            max:
                              description: Max is the most workers.
                              format: int32
                              maximum: 4096
                              minimum: 0
                              type: integer
                            min:
                              description: 'Min is the fewest workers. Default: 0.'
                              format: int32
                              maximum: 4096
                              minimum: 0
                              type: integer
                            name:
                              description: Name of the group.
                              maxLength: 40
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                              type: string
                            podTemplate:
                              description: PodTemplate takes the place of the Model's
                                for these workers. Kubernetes only.
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            resources:
                              description: Resources are those of each worker.
                              properties:
                                claims:
                                  description: |-
                                    Claims lists the names of resources, defined in spec.resourceClaims,
                                    that are used by this container.

                                    This field depends on the
                                    DynamicResourceAllocation feature gate.

                                    This field is immutable. It can only be set for containers.
                                  items:
                                    description: ResourceClaim references one entry
                                      in PodSpec.ResourceClaims.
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
                            startParams:
                              additionalProperties:
                                type: string
                              description: StartParams are flags of ray start, without
                                the dashes. They win over derived ones.
                              type: object
                          required:
                          - max
                          - name
                          type: object
                          x-kubernetes-validations:
                          - message: min must not exceed max
                            rule: '!has(self.min) || self.min <= self.max'
                        maxItems: 64
                        type: array
                        x-kubernetes-list-map-keys:
                        - name
                        x-kubernetes-list-type: map
                    type: object
                  replicas:
                    description: 'Replicas is the number of prefill copies. Default:
                      1.'
                    format: int32
                    maximum: 4096
                    minimum: 0
                    type: integer
                  resources:
                    description: Resources are those of each node.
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
                  storage:
                    description: Storage gives the weights a claim that outlives pods.
                      Kubernetes only.
                    properties:
                      accessMode:
                        description: 'AccessMode ReadWriteOnce gives each replica
                          a claim; ReadWriteMany shares one, filled once. Default:
                          ReadWriteOnce.'
                        enum:
                        - ReadWriteOnce
                        - ReadWriteMany
                        type: string
                      className:
                        description: 'ClassName is the StorageClass. Default: the
                          cluster''s.'
                        maxLength: 253
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                      size:
                        anyOf:
                        - type: integer
                        - type: string
                        description: |-
                          Size of each claim. It can grow where the class allows, never shrinks, and changing it rolls nothing.
                          Default: none, so the Model or a Preset must give it.
                        pattern: ^[+-]?([0-9]{1,19}(\.[0-9]{0,19})?|\.[0-9]{1,19})([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                        x-kubernetes-int-or-string: true
                    type: object
                  workerPodTemplate:
                    description: WorkerPodTemplate takes the place of podTemplate
                      on every node but the leader. Kubernetes only.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
              price:
                description: Price is what recua usage charges for this Model.
                properties:
                  cachedInput:
                    anyOf:
                    - type: integer
                    - type: string
                    description: 'CachedInput is the price of a million prompt tokens
                      read from the cache. Default: input.'
                    pattern: ^[+-]?([0-9]{1,19}(\.[0-9]{0,19})?|\.[0-9]{1,19})([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                    x-kubernetes-int-or-string: true
                  input:
                    anyOf:
                    - type: integer
                    - type: string
                    description: 'Input is the price of a million prompt tokens, such
                      as "0.15". Default: 0.'
                    pattern: ^[+-]?([0-9]{1,19}(\.[0-9]{0,19})?|\.[0-9]{1,19})([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                    x-kubernetes-int-or-string: true
                  output:
                    anyOf:
                    - type: integer
                    - type: string
                    description: 'Output is the price of a million generated tokens.
                      Default: 0.'
                    pattern: ^[+-]?([0-9]{1,19}(\.[0-9]{0,19})?|\.[0-9]{1,19})([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                    x-kubernetes-int-or-string: true
                type: object
              ray:
                description: Ray makes the copy a Ray cluster.
                properties:
                  customResources:
                    additionalProperties:
                      anyOf:
                      - type: integer
                      - type: string
                      pattern: ^[+-]?([0-9]{1,19}(\.[0-9]{0,19})?|\.[0-9]{1,19})([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                      x-kubernetes-int-or-string: true
                    description: CustomResources are the Ray resources that the head
                      and the fixed nodes offer.
                    type: object
                  idleTimeout:
                    description: 'IdleTimeout is how long a worker may be idle before
                      it is removed. Default: 60s.'
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: give a duration in ms, s, m or h, such as 90s or 1h30m;
                        a day is 24h
                      rule: self.matches('^([0-9]{1,6}([.][0-9]{1,9})?(ms|s|m|h)){1,2}([0-9]{1,6}([.][0-9]{1,9})?(ms|s))?$')
                  joinTimeout:
                    description: 'JoinTimeout is how long a worker waits for the head,
                      and the head for the fixed nodes. Default: 10m.'
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: give a duration in ms, s, m or h, such as 90s or 1h30m;
                        a day is 24h
                      rule: self.matches('^([0-9]{1,6}([.][0-9]{1,9})?(ms|s|m|h)){1,2}([0-9]{1,6}([.][0-9]{1,9})?(ms|s))?$')
                  service:
                    description: 'Service opens the head''s dashboard and client ports
                      behind a Service. Kubernetes only. Default: false.'
                    type: boolean
                  startParams:
                    additionalProperties:
                      type: string
                    description: StartParams are flags of ray start on the head, without
                      the dashes. They win over derived ones.
                    type: object
                  workerGroups:
                    description: WorkerGroups grow and shrink with the demand that
                      the head reports.
                    items:
                      description: RayWorkerGroup is a set of like Ray workers.
                      properties:
                        customResources:
                          additionalProperties:
                            anyOf:
                            - type: integer
                            - type: string
                            pattern: ^[+-]?([0-9]{1,19}(\.[0-9]{0,19})?|\.[0-9]{1,19})([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                            x-kubernetes-int-or-string: true
                          description: CustomResources are the Ray resources that
                            each worker offers.
                          type: object
                        idleTimeout:
                          description: 'IdleTimeout is how long a worker of this group
                            may be idle before it is removed. Default: ray.idleTimeout.'
                          maxLength: 32
                          type: string
                          x-kubernetes-validations:
                          - message: give a duration in ms, s, m or h, such as 90s
                              or 1h30m; a day is 24h
                            rule: self.matches('^([0-9]{1,6}([.][0-9]{1,9})?(ms|s|m|h)){1,2}([0-9]{1,6}([.][0-9]{1,9})?(ms|s))?$')
                        max:
                          description: Max is the most workers.
                          format: int32
                          maximum: 4096
                          minimum: 0
                          type: integer
                        min:
                          description: 'Min is the fewest workers. Default: 0.'
                          format: int32
                          maximum: 4096
                          minimum: 0
                          type: integer
                        name:
                          description: Name of the group.
                          maxLength: 40
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                        podTemplate:
                          description: PodTemplate takes the place of the Model's
                            for these workers. Kubernetes only.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        resources:
                          description: Resources are those of each worker.
                          properties:
                            claims:
                              description: |-
                                Claims lists the names of resources, defined in spec.resourceClaims,
                                that are used by this container.

                                This field depends on the
                                DynamicResourceAllocation feature gate.

                                This field is immutable. It can only be set for containers.
                              items:
                                description: ResourceClaim references one entry in
                                  PodSpec.ResourceClaims.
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
                        startParams:
                          additionalProperties:
                            type: string
                          description: StartParams are flags of ray start, without
                            the dashes. They win over derived ones.
                          type: object
                      required:
                      - max
                      - name
                      type: object
                      x-kubernetes-validations:
                      - message: min must not exceed max
                        rule: '!has(self.min) || self.min <= self.max'
                    maxItems: 64
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                type: object
              resources:
                description: Resources are those of each node.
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
              rollout:
                description: Rollout says how replicas are replaced.
                properties:
                  canaryPercent:
                    description: |-
                      CanaryPercent holds each new revision at this share of the traffic until recua promote or a rollback. With 0
                      it runs and gets no request. Default: revisions are not held.
                    format: int32
                    maximum: 100
                    minimum: 0
                    type: integer
                  drainTimeout:
                    description: 'DrainTimeout is how long a replica may take to finish
                      its requests before it is stopped. Default: 10m.'
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: give a duration in ms, s, m or h, such as 90s or 1h30m;
                        a day is 24h
                      rule: self.matches('^([0-9]{1,6}([.][0-9]{1,9})?(ms|s|m|h)){1,2}([0-9]{1,6}([.][0-9]{1,9})?(ms|s))?$')
                  maxSurge:
                    anyOf:
                    - type: integer
                    - type: string
                    description: |-
                      MaxSurge is how many replicas may exist above the wanted number, as a count or a percentage rounded up. With 0 a
                      rollout needs no spare GPU. Default: 1.
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: give a count from 0 to 4096, or a percentage such as
                        25%
                      rule: 'type(self) == int ? self >= 0 && self <= 4096 : self.matches(''^(100|[0-9]{1,2})%$'')'
                  maxUnavailable:
                    anyOf:
                    - type: integer
                    - type: string
                    description: |-
                      MaxUnavailable is how many replicas may be missing from the wanted number, as a count or a percentage rounded
                      down. Default: 0, or 1 when maxSurge is 0.
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: give a count from 0 to 4096, or a percentage such as
                        25%
                      rule: 'type(self) == int ? self >= 0 && self <= 4096 : self.matches(''^(100|[0-9]{1,2})%$'')'
                type: object
                x-kubernetes-validations:
                - message: with maxSurge and maxUnavailable both 0 no replica could
                    ever be replaced; raise one
                  rule: '!has(self.maxSurge) || !has(self.maxUnavailable) || !(string(self.maxSurge)
                    in [''0'', ''0%''] && string(self.maxUnavailable) in [''0'', ''0%''])'
              routing:
                description: Routing says how requests are spread over replicas.
                properties:
                  maxConcurrency:
                    description: 'MaxConcurrency is how many requests a replica runs
                      at once before the gateway queues. Default: what the engine
                      can run.'
                    format: int32
                    minimum: 1
                    type: integer
                  maxQueue:
                    description: 'MaxQueue is how many requests may wait at each gateway;
                      more get 429. Default: 1024.'
                    format: int32
                    minimum: 0
                    type: integer
                  policy:
                    description: |-
                      Policy picks the replica. CacheAware weighs cached prefixes against load, LeastLoad looks at load alone, and
                      RoundRobin takes turns. Default: CacheAware.
                    enum:
                    - CacheAware
                    - LeastLoad
                    - RoundRobin
                    type: string
                  precise:
                    description: |-
                      Precise follows the engines' KV events in place of estimating their caches. Changing it rolls the replicas.
                      Default: false.
                    type: boolean
                  priority:
                    description: 'Priority of requests whose AccessPolicy sets none.
                      Default: Standard.'
                    enum:
                    - Critical
                    - Standard
                    - Sheddable
                    type: string
                  splitThreshold:
                    description: 'SplitThreshold is the fewest uncached prompt tokens
                      for which a prefill replica is used; 0 always splits. Default:
                      256.'
                    format: int32
                    minimum: 0
                    type: integer
                  timeout:
                    description: 'Timeout bounds a whole request, its stream included;
                      0s means no bound. Default: 10m.'
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: give a duration in ms, s, m or h, such as 90s or 1h30m;
                        a day is 24h
                      rule: self.matches('^([0-9]{1,6}([.][0-9]{1,9})?(ms|s|m|h)){1,2}([0-9]{1,6}([.][0-9]{1,9})?(ms|s))?$')
                type: object
              servedName:
                description: 'ServedName is what clients send as "model". It may hold
                  slashes. Default: the Model''s name.'
                maxLength: 253
                type: string
              source:
                description: |-
                  Source is where the weights are: hf://org/repo[@revision][/file], s3://bucket/path, oci://registry/image,
                  https://host/file, pvc://claim/path or file:///path. Default: none, which suits only external Models and the
                  engines sim, custom and none.
                maxLength: 2048
                type: string
                x-kubernetes-validations:
                - message: unknown scheme; start the source with hf://, s3://, oci://,
                    https://, pvc:// or file://
                  rule: self.matches('^(hf|s3|oci|https?|pvc|file)://.+')
              sourceSecret:
                description: |-
                  SourceSecret names a Secret in this namespace whose keys are given to the downloader as variables, such as
                  HF_TOKEN, AWS_ACCESS_KEY_ID and AWS_ENDPOINT_URL. Under recua up it is a folder in $RECUA_HOME/secrets/NAMESPACE.
                  Default: none.
                maxLength: 253
                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                type: string
              storage:
                description: Storage gives the weights a claim that outlives pods.
                  Kubernetes only.
                properties:
                  accessMode:
                    description: 'AccessMode ReadWriteOnce gives each replica a claim;
                      ReadWriteMany shares one, filled once. Default: ReadWriteOnce.'
                    enum:
                    - ReadWriteOnce
                    - ReadWriteMany
                    type: string
                  className:
                    description: 'ClassName is the StorageClass. Default: the cluster''s.'
                    maxLength: 253
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                  size:
                    anyOf:
                    - type: integer
                    - type: string
                    description: |-
                      Size of each claim. It can grow where the class allows, never shrinks, and changing it rolls nothing.
                      Default: none, so the Model or a Preset must give it.
                    pattern: ^[+-]?([0-9]{1,19}(\.[0-9]{0,19})?|\.[0-9]{1,19})([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                    x-kubernetes-int-or-string: true
                type: object
              workerPodTemplate:
                description: WorkerPodTemplate takes the place of podTemplate on every
                  node but the leader. Kubernetes only.
                type: object
                x-kubernetes-preserve-unknown-fields: true
            type: object
            x-kubernetes-validations:
            - message: external takes the place of source and engine; remove one or
                the other
              rule: '!has(self.external) || !(has(self.source) || has(self.engine))'
            - message: Recua does not run an external Model, so it cannot have prefill,
                autoscaling, adapters, ray or storage
              rule: '!has(self.external) || !(has(self.prefill) || has(self.autoscaling)
                || has(self.adapters) || has(self.ray) || has(self.storage))'
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources: {}
