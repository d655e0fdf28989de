from typing import Any

from rest_framework.request import Request
from rest_framework.views import APIView


class Download(APIView):
    def perform_content_negotiation(self, request: Request, force: bool = False) -> Any:
        """The URL names the format, so `Accept: text/csv` is no reason to refuse."""
        return super().perform_content_negotiation(request, force=True)
