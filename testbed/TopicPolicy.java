import java.util.Map;
import java.util.Set;
import org.apache.kafka.common.errors.InvalidConfigurationException;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** Refuses what managed services are known to refuse. A word in a topic's name chooses the rules. */
public class TopicPolicy implements CreateTopicPolicy {
    @Override
    public void validate(RequestMetadata request) {
        String topic = request.topic();
        Map<String, String> config = request.configs();
        if (topic.contains("bounded")) {
            if (Long.parseLong(config.getOrDefault("segment.bytes", "52428800")) < 52428800) {
                throw new PolicyViolationException("segment.bytes is under 52428800");
            }
            if (config.containsKey("min.cleanable.dirty.ratio")) {
                throw new PolicyViolationException("min.cleanable.dirty.ratio cannot be set");
            }
        }
        if (topic.contains("untunable") && !Set.of("cleanup.policy").containsAll(config.keySet())) {
            throw new InvalidConfigurationException("only cleanup.policy can be set");
        }
        if (topic.contains("unsettable") && !config.isEmpty()) {
            throw new PolicyViolationException("nothing can be set");
        }
    }

    @Override
    public void configure(Map<String, ?> settings) {}

    @Override
    public void close() {}
}
