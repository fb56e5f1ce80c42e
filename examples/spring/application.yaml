# In a pod:  soloist run examples/spring/application.yaml --handlers examples/spring/handlers.js
# Anywhere else, add a store:  --store sqlite:state.db
spring:
  application:
    name: billing
  cloud:
    kubernetes:
      leader:
        enabled: true
        autoStartup: true
        roles:
          - name: invoices
            namespace: ${spring.cloud.kubernetes.client.namespace:default}
          - name: reminders
            namespace: ${REMINDERS_NAMESPACE:notifications}
