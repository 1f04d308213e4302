apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "spreadpack.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas | int }}
  selector:
    matchLabels:
      {{- include "spreadpack.labels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "spreadpack.labels" . | nindent 8 }}
      annotations:
        {{- $checksum := dict "checksum/config" (include "spreadpack.config" . | sha256sum) }}
        {{- merge $checksum (.Values.podAnnotations | default dict) | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ include "spreadpack.name" . }}
      priorityClassName: {{ .Values.priorityClassName | default .Values.schedulerName | quote }}
      # Soft, so that one node is enough to install and to upgrade.
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
            - weight: 100
              podAffinityTerm:
                topologyKey: {{ . }}
                labelSelector:
                  matchLabels:
                    {{- include "spreadpack.labels" $ | nindent 20 }}
                matchLabelKeys: [pod-template-hash]
            {{- end }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      nodeSelector:
        {{- merge (dict "kubernetes.io/os" "linux") (.Values.nodeSelector | default dict) | toYaml | nindent 8 }}
      {{- with .Values.tolerations }}
      tolerations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: scheduler
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - --config=/etc/spreadpack/config.yaml
            - --leader-elect-resource-namespace=$(POD_NAMESPACE)
            # The kubelet probes the pod's own address.
            - --bind-address=0.0.0.0
            # Scrapers then use tokens, and the release needs no role in kube-system.
            - --authentication-skip-lookup=true
            {{- range .Values.extraFlags }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
          ports:
            - name: https
              containerPort: 10259
          # The port opens only once the API server has answered, which the
          # scheduler waits a minute for.
          startupProbe:
            httpGet: {path: /livez, port: https, scheme: HTTPS}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /livez, port: https, scheme: HTTPS}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          # Shows the reason for a refused start in kubectl describe.
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: config
              mountPath: /etc/spreadpack
              readOnly: true
      volumes:
        - name: config
          configMap:
            name: {{ include "spreadpack.name" . }}
