import java.net.URLDecoder;
import java.nio.charset.StandardCharsets;
import java.util.Base64;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import javax.security.auth.callback.Callback;
import javax.security.auth.callback.UnsupportedCallbackException;
import javax.security.auth.login.AppConfigurationEntry;
import org.apache.kafka.common.security.auth.AuthenticateCallbackHandler;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerToken;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallback;

/**
 * Stands in for MSK. It takes a signed request to connect in eu-west-1, and makes the access key the user.
 * It does not check the signature.
 */
public class IamValidator implements AuthenticateCallbackHandler {
    private static final Pattern REQUEST = Pattern.compile(
        "Action=kafka-cluster:Connect&.*X-Amz-Credential=(\\w+)/\\d{8}/eu-west-1/kafka-cluster/.*X-Amz-Signature=");

    private record Token(String value, String principalName, long lifetimeMs, Set<String> scope, Long startTimeMs)
        implements OAuthBearerToken {}

    @Override
    public void handle(Callback[] callbacks) throws UnsupportedCallbackException {
        for (Callback callback : callbacks) {
            if (!(callback instanceof OAuthBearerValidatorCallback login)) {
                throw new UnsupportedCallbackException(callback);
            }
            String url = new String(Base64.getUrlDecoder().decode(login.tokenValue()), StandardCharsets.UTF_8);
            Matcher found = REQUEST.matcher(URLDecoder.decode(url, StandardCharsets.UTF_8));
            if (found.find()) {
                long expires = System.currentTimeMillis() + 900_000;
                login.token(new Token(login.tokenValue(), found.group(1), expires, Set.of(), null));
            } else {
                login.error("invalid_token", null, null);
            }
        }
    }

    @Override
    public void configure(Map<String, ?> settings, String mechanism, List<AppConfigurationEntry> entries) {}

    @Override
    public void close() {}
}
