package access

import (
	"net/http"
	"testing"

	"github.com/tidwall/gjson"

	"recua.dev/recua/api/v1alpha1"
)

func TestCallersReadTheirFiguresAndErrorsHaveTheGatewaysForm(t *testing.T) {
	s, _ := newService(t, Options{})
	s.policies.set(nil, groupPolicy("free", "students", v1alpha1.Limit{Requests: 5, Window: "1h"}))
	key, _ := s.addKey("team", "laptop", "ada", "students")
	expect(t, "the request", s.call(key, qwen, Tokens{Input: 3, Output: 4}), http.StatusOK)
	const problem = "[error.type,error.code,error.param]"
	for _, test := range []struct {
		credential, method, path string
		status                   int
		pick, want               string
	}{
		{key, "GET", "/v1/usage", 200, "data.0.[user,inputTokens,outputTokens]", `["ada",3,4]`},
		{key, "GET", "/v1/quotas", 200, "data.0.[subject,used,limit]", `["user:ada",1,5]`},
		{key, "GET", "/v1/usage?from=yesterday", 400, problem, `["invalid_request_error","invalid_request",null]`},
		{"", "GET", "/v1/quotas", 401, problem, `["authentication_error","missing_api_key",null]`},
		{key, "GET", "/v1/api-keys", 403, problem, `["permission_error","access_denied",null]`},
		{key, "GET", "/v1/usage/today", 404, problem, `["not_found_error","unknown_url",null]`},
		{key, "POST", "/v1/usage", 405, problem, `["invalid_request_error","method_not_allowed",null]`},
	} {
		response := s.serve(test.credential, test.method, test.path, "")
		if response.Code != test.status || gjson.Get(response.Body.String(), test.pick).Raw != test.want {
			t.Errorf("%s %s: %d %s", test.method, test.path, response.Code, response.Body)
		}
	}
}
