<configuration>
  <appender name="console" class="ch.qos.logback.core.ConsoleAppender">
    <target>System.err</target>
    <encoder><pattern>%date %level %msg%n</pattern></encoder>
  </appender>
  <root level="${level:-error}"><appender-ref ref="console"/></root>
</configuration>
